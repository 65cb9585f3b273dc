#include "kubelet/settings.h"

#include "base/path.h"
#include "base/text.h"
#include "host/host_name.h"
#include "kubelet/config.h"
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

}  // namespace watchdog
