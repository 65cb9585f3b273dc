#include "kubelet/settings.h"

#include <sys/utsname.h>

#include "base/text.h"
#include "kubelet/config.h"

namespace watchdog {
namespace {

std::string host_name() {
  utsname names{};
  return uname(&names) == 0 ? names.nodename : "";
}

std::string socket_path(std::string_view endpoint) {
  constexpr std::string_view scheme = "unix://";
  if (endpoint.starts_with(scheme)) endpoint.remove_prefix(scheme.size());
  return endpoint.starts_with('/') ? std::string(endpoint) : "";
}

}  // namespace

Result<KubeletSettings> read_kubelet_settings(const std::vector<std::string>& arguments,
                                              const std::string& working_dir) {
  const Result<KubeletConfig> config = load_kubelet_config(arguments, working_dir);
  if (!config) return config.error();
  const Json& values = config->values;
  const auto flag = [&config](std::string_view name) { return last_value(config->flags, name); };

  KubeletSettings settings;
  if (!flag("root-dir").empty()) settings.root_dir = absolute_path(flag("root-dir"), working_dir);
  if (!flag("cert-dir").empty()) settings.cert_dir = absolute_path(flag("cert-dir"), working_dir);
  settings.kubeconfig = absolute_path(flag("kubeconfig"), working_dir);
  settings.node_name = lower_case(trim(flag("hostname-override")));
  if (settings.node_name.empty()) settings.node_name = lower_case(host_name());
  settings.runtime_socket = socket_path(values["containerRuntimeEndpoint"].text());
  if (!values["healthzBindAddress"].text().empty())
    settings.healthz_address = values["healthzBindAddress"].text();
  if (!values["healthzPort"].is_null())
    settings.healthz_port = static_cast<int>(values["healthzPort"].integer());
  if (values["port"].integer() != 0) settings.port = static_cast<int>(values["port"].integer());
  return settings;
}

}  // namespace watchdog
