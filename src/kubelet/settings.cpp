#include "kubelet/settings.h"

#include "base/path.h"
#include "base/text.h"
#include "host/file.h"
#include "host/host_name.h"
#include "kubelet/config.h"
#include "kubelet/yaml.h"
#include "policy/time_span.h"

namespace watchdog {
namespace {

std::string socket_path(std::string_view endpoint) {
  const std::string_view path = without_unix_scheme(endpoint);
  return path.starts_with('/') ? std::string(path) : "";
}

KubeletSettings settings_from(const KubeletConfig& config, const std::string& working_dir) {
  const Json& values = config.values;
  const auto flag = [&config](std::string_view name) { return last_value(config.flags, name); };

  KubeletSettings settings;
  if (!flag("root-dir").empty()) settings.root_dir = absolute_path(flag("root-dir"), working_dir);
  if (!flag("cert-dir").empty()) settings.cert_dir = absolute_path(flag("cert-dir"), working_dir);
  settings.kubeconfig = absolute_path(flag("kubeconfig"), working_dir);
  settings.node_name = lower_case(trim(flag("hostname-override")));
  if (settings.node_name.empty()) settings.node_name = host_name();
  settings.runtime_socket = socket_path(values["containerRuntimeEndpoint"].text());
  if (!values["healthzBindAddress"].text().empty())
    settings.healthz_address = values["healthzBindAddress"].text();
  if (!values["healthzPort"].is_null())
    settings.healthz_port = static_cast<int>(values["healthzPort"].integer());
  if (values["port"].integer() != 0) settings.port = static_cast<int>(values["port"].integer());
  const Duration timeout = parse_time_span(values["runtimeRequestTimeout"].text()).value_or({});
  if (timeout > 0s) settings.runtime_request_timeout = timeout;
  settings.static_pod_path = absolute_path(values["staticPodPath"].text(), working_dir);
  return settings;
}

struct K3sOptions {
  std::string data_dir = "/var/lib/rancher/k3s";
  std::vector<std::string> kubelet_flags;
};

// A key replaces that of an earlier file, unless it ends in "+".
Result<Done> apply_file(const std::string& path, K3sOptions& options) {
  const auto text = read_file(path);
  if (text.failed_with(ErrorKind::not_found)) return Done{};
  if (!text) return text.error();
  const auto config = parse_yaml(*text);
  if (!config) return invalid(cat(path, ": ", config.error().message));
  if (!(*config)["data-dir"].text().empty()) options.data_dir = (*config)["data-dir"].text();
  if (!(*config)["kubelet-arg"].is_null()) options.kubelet_flags.clear();
  for (const char* key : {"kubelet-arg", "kubelet-arg+"}) {
    const Json& value = (*config)[key];
    if (!value.text().empty()) options.kubelet_flags.push_back(value.text());
    for (const Json& item : value.items()) options.kubelet_flags.push_back(item.text());
  }
  return Done{};
}

Result<K3sOptions> read_options(const std::vector<std::string>& command, std::string config_file) {
  K3sOptions flags{.data_dir = ""};
  for (std::size_t index = 0; index < command.size(); ++index) {
    const std::size_t equals = command[index].find('=');
    const std::string name = command[index].substr(0, equals);
    const std::string value = equals != std::string::npos  ? command[index].substr(equals + 1)
                              : index + 1 < command.size() ? command[index + 1]
                                                           : "";
    if (name == "--config" || name == "-c") config_file = value;
    if (name == "--data-dir" || name == "-d") flags.data_dir = value;
    if (name == "--kubelet-arg") flags.kubelet_flags.push_back(value);
  }
  std::vector<std::string> files{config_file};
  for (const std::string& name : list_folder(config_file + ".d").value_or({})) {
    if (name.ends_with(".yaml") || name.ends_with(".yml")) files.push_back(cat(config_file, ".d/", name));
  }
  K3sOptions options;
  for (const std::string& file : files) {
    if (const auto applied = apply_file(file, options); !applied) return applied.error();
  }
  if (!flags.data_dir.empty()) options.data_dir = flags.data_dir;
  for (std::string& flag : flags.kubelet_flags) options.kubelet_flags.push_back(std::move(flag));
  return options;
}

}  // namespace

Result<KubeletSettings> read_kubelet_settings(const std::vector<std::string>& arguments,
                                              const std::string& working_dir) {
  const Result<KubeletConfig> config = load_kubelet_config(arguments, working_dir);
  if (!config) return config.error();
  return settings_from(*config, working_dir);
}

KubeletSettings discover_kubelet_settings(const std::vector<std::string>& arguments,
                                          const std::string& working_dir) {
  const Result<KubeletSettings> read = read_kubelet_settings(arguments, working_dir);
  if (read) return *read;
  KubeletSettings settings =
      settings_from({.flags = parse_kubelet_flags(arguments).value_or({})}, working_dir);
  settings.healthz_port = 0;  // A guessed port could only make a healthy kubelet look dead.
  settings.error = read.error().message;
  return settings;
}

KubeletSettings discover_k3s_settings(const std::vector<std::string>& command,
                                      const std::string& config_file) {
  const Result<K3sOptions> options = read_options(command, config_file);
  if (!options) return {.healthz_port = 0, .error = options.error().message};
  const std::string drop_ins = options->data_dir + "/agent/etc/kubelet.conf.d";
  // Older releases pass 127.0.0.1 or ::1 as a flag, by the node's address. A wildcard has us try both.
  std::vector<std::string> arguments{cat("--kubeconfig=", options->data_dir, "/agent/kubelet.kubeconfig"),
                                     "--healthz-bind-address=::"};
  // Newer ones write their defaults here, and copy in the files that the operator names.
  const bool has_drop_ins = exists(drop_ins);
  if (has_drop_ins) arguments.back() = "--config-dir=" + drop_ins;
  for (std::string_view flag : options->kubelet_flags) {
    while (flag.starts_with('-')) flag.remove_prefix(1);
    if (has_drop_ins && (flag.starts_with("config=") || flag.starts_with("config-dir="))) continue;
    arguments.push_back(cat("--", flag, contains(flag, "=") ? "" : "=true"));
  }
  return discover_kubelet_settings(arguments, "/");
}

}  // namespace watchdog
