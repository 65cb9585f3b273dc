#include "clients/kubernetes/api.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "clients/kubernetes/formats.h"
#include "host/file.h"
#include "host/host_name.h"

namespace watchdog::kubernetes {
namespace {

// For a kubelet whose flags cannot be read: it is stopped, or runs inside k3s.
constexpr std::array usual_kubeconfigs{
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    "/var/lib/kubelet/kubeconfig",
    "/etc/kubernetes/kubelet.conf",
};

ErrorKind kind_of(std::int64_t code) {
  if (code == 401 || code == 403) return ErrorKind::denied;
  if (code == 404) return ErrorKind::not_found;
  if (code == 409) return ErrorKind::conflict;
  return code == 429 || code >= 500 ? ErrorKind::unavailable : ErrorKind::failed;
}

}  // namespace

Result<ApiTarget> resolve(ApiTarget target) {
  use_environment_of(target.kubelet);
  if (target.kubeconfig.empty()) {
    const auto* found =
        std::ranges::find_if(usual_kubeconfigs, [](const char* path) { return exists(path); });
    if (found == usual_kubeconfigs.end()) {
      return Error{ErrorKind::not_found, "no kubeconfig was found; set Kubeconfig= in [Kubernetes]"};
    }
    target.kubeconfig = *found;
  }
  if (target.name_is_fixed) return target;

  // A cloud provider may name the node in a way that no flag shows.
  const auto config = read_kubeconfig(target.kubeconfig);
  if (!config) return config.error();
  constexpr std::string_view prefix = "system:node:";
  const std::string user =
      parse_certificate(config->server.tls_settings.certificate_pem).value_or(Certificate{}).common_name;
  if (user.starts_with(prefix)) target.node_name = user.substr(prefix.size());
  if (target.node_name.empty()) target.node_name = host_name();
  return target;
}

Result<Kubeconfig> authenticate(const std::string& kubeconfig, Deadline deadline) {
  auto config = read_kubeconfig(kubeconfig);
  if (!config) return config;
  if (const std::optional<CredentialPlugin>& plugin = config->plugin) {
    const auto credential = obtain_credential(*plugin, deadline.at_most(30s));
    if (!credential) return credential.error();
    config->token = credential->token;
    config->server.tls_settings.certificate_pem = credential->certificate_pem;
    config->server.tls_settings.key_pem = credential->key_pem;
  }
  if (config->token.find_first_of("\r\n") != std::string::npos) {
    return Error{ErrorKind::invalid, kubeconfig + ": the token has a line break in it"};
  }
  return config;
}

Result<HttpResponse> send(const Kubeconfig& config, HttpRequest request, Deadline deadline) {
  request.target.insert(0, config.path_prefix);
  request.headers.emplace("Accept", "application/json");
  if (!config.token.empty()) request.headers["Authorization"] = "Bearer " + config.token;
  auto response = http_request(config.server, request, deadline);
  if (!response || response->status / 100 == 2) return response;
  return status_error(response->status, Json::parse(response->body).value_or({}));
}

Result<HttpResponse> call_api(const std::string& kubeconfig, HttpRequest request, Deadline deadline) {
  const auto config = authenticate(kubeconfig, deadline);
  if (!config) return config.error();
  auto response = send(*config, std::move(request), deadline);
  // A rejected certificate may show as a dropped connection.
  const bool by_certificate = !config->server.tls_settings.certificate_pem.empty();
  if (response.failed_with(ErrorKind::denied) || (!response && by_certificate)) forget_credential();
  return response;
}

Error status_error(std::int64_t code, const Json& status) {
  const std::string& message = status["message"].text();
  return {kind_of(code), cat("HTTP ", code, message.empty() ? "" : ": ", shorten(message, 300))};
}

}  // namespace watchdog::kubernetes
