#include "checks/kubelet/healthz.h"

#include "base/text.h"
#include "checks/kubelet/probes/probes.h"
#include "clients/http/http.h"

namespace watchdog::kubelet {
namespace {

// Go listens on both IPv4 and IPv6 for either wildcard, and the node may have only one of the two.
Result<HttpResponse> get(const HealthzProbe& probe, Deadline deadline) {
  const HttpRequest request{.target = probe.path, .body_limit = 65536};
  const bool wildcard = probe.address.empty() || probe.address == "0.0.0.0" || probe.address == "::";
  auto response =
      http_request({.host = wildcard ? "127.0.0.1" : probe.address, .port = probe.port}, request, deadline);
  if (!wildcard || !response.failed_with(ErrorKind::refused)) return response;
  auto second = http_request({.host = "::1", .port = probe.port}, request, deadline);
  return second || second.failed_with(ErrorKind::timeout) ? second : response;
}

}  // namespace

std::string failed_parts(std::string_view body) {
  std::vector<std::string> parts;
  for (const std::string_view line : split(body, "\n")) {
    if (line.starts_with("[-]")) parts.emplace_back(line.substr(3));
  }
  return shorten(parts.empty() ? std::string(trim(body)) : join(parts, "; "), 200);
}

Result<HealthzReply> probe_healthz(const HealthzProbe& request, Deadline deadline) {
  const Time started = boot_time_now();
  const auto response = get(request, deadline);
  if (!response) return response.error();
  const bool ok = response->status == 200;
  return HealthzReply{ok, ok ? "" : cat("HTTP ", response->status, ": ", failed_parts(response->body)),
                      boot_time_now() - started};
}

}  // namespace watchdog::kubelet
