#include <algorithm>

#include "base/text.h"
#include "checks/kubelet/probes/probes.h"
#include "clients/kubernetes/api.h"
#include "clients/kubernetes/formats.h"
#include "host/process.h"

namespace watchdog::kubelet {
namespace {

// The server stores nothing for an update that changes nothing, so the annotation gets a new value each time.
Json with_annotation(Json object) {
  Json metadata = object["metadata"];
  Json annotations = metadata["annotations"].is_null() ? Json::object() : metadata["annotations"];
  annotations.set("runtime-watchdog/write-test", metadata["resourceVersion"]);
  return object.set("metadata", metadata.set("annotations", annotations));
}

bool is_proxied(int pid, const std::string& kubeconfig) {
  const auto variable = [pid](std::string_view name) {
    const std::string value = read_environment_variable(pid, name).value_or("");
    return value.empty() ? read_environment_variable(pid, lower_case(name)).value_or("") : value;
  };
  if (variable("HTTPS_PROXY").empty()) return false;
  const auto config = kubernetes::read_kubeconfig(kubeconfig);
  return !config ||
         !kubernetes::bypasses_proxy(config->server.host, config->server.port, variable("NO_PROXY"));
}

Result<Lease> read_and_update(const LeaseProbe& request, int retries, Deadline deadline) {
  const auto target = kubernetes::resolve(request.target);
  if (!target) return target.error();
  const std::string path = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/" +
                           kubernetes::escape_url(target->node_name);
  const auto response =
      kubernetes::call_api(target->kubeconfig, {.target = path, .body_limit = 65536}, deadline);
  if (!response) return response.error();
  const Json object = Json::parse(response->body).value_or({});
  Result<Lease> lease = parse_lease(object);
  if (!lease) return lease;
  if (request.late != lease->renewed && !lease->is_late(wall_time_now() - lease->renewed)) return lease;

  // It has the resourceVersion that was read, so it cannot undo a renewal.
  const HttpRequest update{.method = "PUT",
                           .target = path + (request.dry_run ? "?dryRun=All" : ""),
                           .headers = {{"Content-Type", "application/json"}},
                           .body = with_annotation(object).dump()};
  const auto written = kubernetes::call_api(target->kubeconfig, update, deadline);
  // A conflict is no fault of the server: the kubelet, the service or a `check` wrote after our read.
  if (written.failed_with(ErrorKind::conflict) && retries > 0)
    return read_and_update(request, retries - 1, deadline);
  if (written.failed_with(ErrorKind::denied)) return written.error();
  lease->write_problem = written ? "" : written.error().message;
  lease->proxied = is_proxied(request.kubelet_pid, target->kubeconfig);
  return lease;
}

}  // namespace

Result<Lease> parse_lease(const Json& object) {
  const std::optional<WallTime> renewed = kubernetes::parse_timestamp(object["spec"]["renewTime"].text());
  const std::int64_t seconds = object["spec"]["leaseDurationSeconds"].integer();
  if (!renewed || seconds <= 0 || seconds > INT32_MAX) return invalid("the Lease has no time or no duration");
  return Lease{object["metadata"]["name"].text(), *renewed, std::chrono::seconds(seconds)};
}

Result<Lease> probe_lease(const LeaseProbe& request, Deadline job_deadline) {
  return read_and_update(request, 2, Deadline(job_deadline.left() * 9 / 10));
}

}  // namespace watchdog::kubelet
