#include "base/text.h"
#include "checks/kubelet/probes/metrics_scanner.h"
#include "checks/kubelet/probes/probes.h"
#include "clients/kubernetes/api.h"
#include "host/file.h"

namespace watchdog::kubelet {

Result<Duration> probe_relist(const RelistProbe& request, Deadline deadline) {
  const auto target = kubernetes::resolve(request.target);
  if (!target) return target.error();
  auto config = kubernetes::authenticate(target->kubeconfig, deadline);
  if (!config) return config.error();

  // Any pod on the host's network could take the port from a kubelet that is down. A certificate loses
  // nothing to it, but a token goes only to a server that proves to be the kubelet.
  TlsSettings tls = config->server.tls_settings;
  tls.verify = !config->token.empty();
  tls.server_name = target->node_name;
  tls.ca_pem += '\n' + read_file(request.cert_dir + "/kubelet.crt").value_or("");
  config->server = {.host = "127.0.0.1", .port = request.port, .tls = true, .tls_settings = tls};
  config->path_prefix.clear();

  MetricsScanner scanner;
  const HttpRequest page{.target = "/metrics",
                         .headers = {{"Accept", "text/plain"}},
                         .on_body = [&scanner](std::string_view bytes) { return scanner.feed(bytes); }};
  const Time asked_at = boot_time_now();
  if (const auto response = kubernetes::send(*config, page, deadline); !response) return response.error();
  if (scanner.evented) return Error{ErrorKind::unimplemented, "an evented PLEG seldom relists"};
  if (!scanner.last_seen) return Error{ErrorKind::unimplemented, "the kubelet has no metric for PLEG"};
  const double last_seen = *scanner.last_seen;
  if (!(last_seen > 0 && last_seen < 1e11)) return Error{ErrorKind::unavailable, "PLEG has not run yet"};
  // A page that was slow to come was true when we asked.
  const WallTime asked = wall_time_now() - (boot_time_now() - asked_at);
  return std::max(Duration{}, asked - WallTime{std::chrono::seconds{static_cast<std::int64_t>(last_seen)}});
}

}  // namespace watchdog::kubelet
