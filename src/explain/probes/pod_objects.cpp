// Lists this node's pods whole, which the service does only while one is overdue.
#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "clients/kubernetes/api.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/watch.h"
#include "explain/probes/probes.h"

namespace watchdog::explanation {
namespace {

constexpr std::size_t max_message = 600;

ReportedContainer parse_container(const Json& status) {
  const Json& states = status["state"];
  const std::string state = states.keys().empty() ? "waiting" : states.keys().front();
  ReportedContainer container{.name = status["name"].text(),
                              .id = std::string(base_name(status["containerID"].text())),
                              .state = state,
                              .reason = states[state]["reason"].text(),
                              .message = shorten(states[state]["message"].text(), max_message),
                              .restarts = status["restartCount"].integer(),
                              .ready = status["ready"].boolean()};
  const Json& exit = (state == "terminated" ? states : status["lastState"])["terminated"];
  if (!exit.is_null()) container.exit_code = exit["exitCode"].integer();
  container.exit_reason = exit["reason"].text();
  if (container.exit_reason == "StartError" || container.exit_reason == "ContainerCannotRun")
    container.start_error = shorten(exit["message"].text(), max_message);
  return container;
}

}  // namespace

PodObject parse_pod_object(const Json& pod) {
  const Json& metadata = pod["metadata"];
  const Json& status = pod["status"];
  const std::string& mirrored = metadata["annotations"]["kubernetes.io/config.mirror"].text();
  PodObject object{
      .uid = mirrored.empty() ? metadata["uid"].text() : mirrored,
      .api_uid = metadata["uid"].text(),
      .name = cat(metadata["namespace"].text(), '/', metadata["name"].text()),
      .phase = status["phase"].text(),
      .message = shorten(status["message"].text(), max_message),
      .created = kubernetes::parse_timestamp(metadata["creationTimestamp"].text()).value_or(WallTime{}),
      .deleted = kubernetes::parse_timestamp(metadata["deletionTimestamp"].text()),
      .status = pods::parse_pod_status(pod)};
  for (const Json& finalizer : metadata["finalizers"].items()) object.finalizers.push_back(finalizer.text());
  for (const std::string_view kind : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& container : status[kind].items())
      object.containers.push_back(parse_container(container));
  }
  return object;
}

Result<PodObjectsProbe::Reply> list_pod_objects(const PodObjectsProbe& request, Deadline deadline) {
  const Result<ApiTarget> target = kubernetes::resolve(request.target);
  if (!target) return target.error();
  kubernetes::Watch all({target->kubeconfig, pods::pods_of_node(target->node_name), false,
                         [](const Json& pod) { return wire::encode(parse_pod_object(pod)); }});
  all.list(deadline);
  const kubernetes::Watch::Snapshot listed = all.snapshot(0);
  if (!listed.problem.empty()) return Error{ErrorKind::failed, listed.problem};
  std::vector<PodObject> objects;
  for (const auto& [uid, bytes] : listed.objects.value_or(kubernetes::Watch::Objects{})) {
    Result<PodObject> object = wire::decode<PodObject>(bytes);
    if (!object) return object.error();
    if (!object->uid.empty()) objects.push_back(std::move(*object));
  }
  return objects;
}

}  // namespace watchdog::explanation
