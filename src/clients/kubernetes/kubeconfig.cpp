#include "clients/kubernetes/kubeconfig.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "clients/kubernetes/formats.h"
#include "host/file.h"
#include "kubelet/yaml.h"

namespace watchdog::kubernetes {
namespace {

std::string beside(const std::string& kubeconfig, const std::string& path) {
  return path.starts_with('/') ? path : kubeconfig.substr(0, kubeconfig.rfind('/') + 1) + path;
}

// An empty name selects the only entry there is.
Result<Json> find_entry(const Json& config, const std::string& kind, const std::string& name) {
  const std::vector<Json>& entries = config[kind + "s"].items();
  for (const Json& entry : entries) {
    if (entry["name"].text() == name || (name.empty() && entries.size() == 1)) return entry[kind];
  }
  return invalid(name.empty() ? cat("it selects no ", kind)
                              : cat("it has no ", kind, " named \"", name, '"'));
}

Result<Done> parse_server(std::string_view url, Kubeconfig& config) {
  const Error malformed = invalid(cat("server \"", url, "\" is not of the form https://HOST:PORT"));
  const std::size_t scheme_end = url.find("://");
  const std::string scheme = scheme_end == url.npos ? "https" : lower_case(url.substr(0, scheme_end));
  if (scheme != "https" && scheme != "http") return malformed;
  if (scheme_end != url.npos) url.remove_prefix(scheme_end + 3);
  while (url.ends_with('/')) url.remove_suffix(1);

  std::string_view host = url.substr(0, url.find('/'));
  config.path_prefix = url.substr(host.size());
  config.server.tls = scheme == "https";
  config.server.port = config.server.tls ? 443 : 80;
  if (const std::size_t colon = host.rfind(':'); colon != host.npos && !host.ends_with(']')) {
    const auto port = parse_integer(host.substr(colon + 1));
    if (!port || *port < 1 || *port > 65535) return malformed;
    config.server.port = static_cast<int>(*port);
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty()) return malformed;
  config.server.host = host;
  return Done{};
}

// KEY-data, or else the file that KEY names.
Result<Done> read_pem(const Json& entry, const std::string& key, const std::string& path, std::string& pem) {
  if (const std::string& data = entry[key + "-data"].text(); !data.empty()) {
    const auto decoded = decode_base64(data);
    if (!decoded) return invalid(cat(key, "-data is not base64"));
    pem = *decoded;
  } else if (const std::string& file = entry[key].text(); !file.empty()) {
    const auto content = read_file(beside(path, file));
    if (!content) return Error{content.error().kind, cat(key, ": ", content.error().message)};
    pem = *content;
  }
  return Done{};
}

Result<Done> read_cluster(const Json& cluster, const std::string& path, Kubeconfig& config) {
  if (!cluster["proxy-url"].text().empty()) return invalid("proxy-url is not supported");
  if (auto parsed = parse_server(trim(cluster["server"].text()), config); !parsed) return parsed;
  TlsSettings& tls = config.server.tls_settings;
  tls.server_name = cluster["tls-server-name"].text();
  tls.verify = !cluster["insecure-skip-tls-verify"].boolean();
  return read_pem(cluster, "certificate-authority", path, tls.ca_pem);
}

// What a plugin finds in KUBERNETES_EXEC_INFO.
Json describe_request(const Json& exec, const Json& cluster, const TlsSettings& tls) {
  Json spec = Json::object().set("interactive", false);
  if (exec["provideClusterInfo"].boolean()) {
    Json about = Json::object().set("server", cluster["server"]);
    about.set_unless_empty("tls-server-name", tls.server_name);
    about.set_unless_empty("certificate-authority-data", encode_base64(tls.ca_pem));
    if (!tls.verify) about.set("insecure-skip-tls-verify", true);
    for (const Json& extension : cluster["extensions"].items()) {
      if (extension["name"].text() == "client.authentication.k8s.io/exec") {
        about.set("config", extension["extension"]);
      }
    }
    spec.set("cluster", about);
  }
  return Json::object().set("apiVersion", exec["apiVersion"]).set("kind", "ExecCredential").set("spec", spec);
}

std::string scalar(const Json& value) {
  return value.type() == Json::Type::string || value.is_null() ? value.text() : value.dump();
}

Result<Done> read_plugin(const Json& exec, const Json& cluster, const std::string& path, Kubeconfig& config) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || (file.st_uid != 0 && file.st_uid != geteuid()) ||
      (file.st_mode & S_IWOTH) != 0 || ((file.st_mode & S_IWGRP) != 0 && file.st_gid != 0)) {
    return Error{ErrorKind::denied, "another user can change it, so its credential plugin is not run"};
  }
  const std::string& program = exec["command"].text();
  if (program.empty()) return invalid("exec has no command");
  CredentialPlugin& plugin = config.plugin.emplace();
  plugin.command.push_back(contains(program, "/") ? beside(path, program) : program);
  for (const Json& argument : exec["args"].items()) plugin.command.push_back(scalar(argument));
  for (const Json& variable : exec["env"].items()) {
    plugin.environment.push_back(cat(variable["name"].text(), '=', scalar(variable["value"])));
  }
  plugin.environment.push_back("KUBERNETES_EXEC_INFO=" +
                               describe_request(exec, cluster, config.server.tls_settings).dump());
  return Done{};
}

Result<Done> read_user(const Json& user, const Json& cluster, const std::string& path, Kubeconfig& config) {
  TlsSettings& tls = config.server.tls_settings;
  if (auto read = read_pem(user, "client-certificate", path, tls.certificate_pem); !read) return read;
  if (auto read = read_pem(user, "client-key", path, tls.key_pem); !read) return read;
  if (tls.certificate_pem.empty() != tls.key_pem.empty()) {
    return invalid("client-certificate and client-key must be given together");
  }
  config.token = trim(user["token"].text());
  if (const std::string& file = user["tokenFile"].text(); !file.empty()) {
    const auto token = read_file(beside(path, file));
    if (token) config.token = trim(*token);
    if (!token && config.token.empty())
      return Error{token.error().kind, "tokenFile: " + token.error().message};
  }
  if (!config.token.empty() || !tls.certificate_pem.empty()) return Done{};
  if (!user["exec"].is_null()) return read_plugin(user["exec"], cluster, path, config);
  if (!user["auth-provider"].is_null()) return invalid("auth-provider is not supported; use an exec plugin");
  return Done{};
}

Result<Kubeconfig> parse_kubeconfig(std::string_view text, const std::string& path) {
  const auto document = parse_yaml(text);
  if (!document) return document.error();
  const auto context = find_entry(*document, "context", (*document)["current-context"].text());
  if (!context) return context.error();
  const auto cluster = find_entry(*document, "cluster", (*context)["cluster"].text());
  if (!cluster) return cluster.error();
  const auto user = find_entry(*document, "user", (*context)["user"].text());
  if (!user) return user.error();

  Kubeconfig config;
  if (const auto read = read_cluster(*cluster, path, config); !read) return read.error();
  // As with the kubelet, credentials never travel in the clear.
  if (!config.server.tls) return config;
  if (const auto read = read_user(*user, *cluster, path, config); !read) return read.error();
  return config;
}

}  // namespace

Result<Kubeconfig> read_kubeconfig(const std::string& path) {
  const auto text = read_file(path);
  if (!text) return text.error();
  auto config = parse_kubeconfig(*text, path);
  if (!config) return Error{config.error().kind, cat(path, ": ", config.error().message)};
  return config;
}

}  // namespace watchdog::kubernetes
