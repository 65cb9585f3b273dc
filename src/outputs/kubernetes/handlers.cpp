#include "host/handlers.h"

#include "base/text.h"
#include "checks/registry.h"
#include "clients/kubernetes/api.h"
#include "clients/kubernetes/formats.h"
#include "outputs/kubernetes/reporters.h"

namespace watchdog::kubernetes {
namespace {

Result<Done> write(const ApiTarget& target, HttpRequest request, const char* type, const Json& body,
                   Deadline deadline) {
  request.headers["Content-Type"] = type;
  request.body = body.dump();
  const auto response = call_api(target.kubeconfig, std::move(request), deadline);
  if (!response) return response.error();
  return Done{};
}

Result<Done> patch_conditions(const PatchConditions& request, Deadline deadline) {
  const auto target = resolve(request.target);
  if (!target) return target.error();
  Json conditions = Json::array();
  for (const NodeCondition& condition : request.set) {
    conditions.push(Json::object()
                        .set("type", condition.type)
                        .set("status", condition.status)
                        .set("reason", condition.reason)
                        .set("message", condition.message)
                        .set("lastHeartbeatTime", format_utc(request.now))
                        .set("lastTransitionTime", format_utc(condition.since)));
  }
  for (const std::string& type : request.remove) {
    conditions.push(Json::object().set("type", type).set("$patch", "delete"));
  }
  Json patch = Json::object().set("status", Json::object().set("conditions", conditions));
  patch.set("metadata", Json::object().set_unless_empty("resourceVersion", request.node_version));
  // A strategic merge joins conditions by their type, and so leaves everyone else's alone.
  return write(*target,
               {.method = "PATCH", .target = cat("/api/v1/nodes/", escape_url(target->node_name), "/status")},
               "application/strategic-merge-patch+json", patch, deadline);
}

Result<Done> post_event(const PostEvent& request, Deadline deadline) {
  const auto target = resolve(request.target);
  if (!target) return target.error();
  const Event& event = request.event;
  const bool on_pod = !event.pod.empty();
  const std::string space = on_pod ? event.pod.substr(0, event.pod.find('/')) : "default";
  const std::string name = on_pod ? std::string(base_name(event.pod)) : target->node_name;

  // kubectl finds a node's events by its name in place of its uid, as the kubelet writes them.
  Json object = Json::object().set("apiVersion", "v1").set("kind", on_pod ? "Pod" : "Node").set("name", name);
  object.set("uid", on_pod ? event.pod_uid : name).set_unless_empty("namespace", on_pod ? space : "");
  const std::string time = format_utc(event.time);
  const Json body =
      Json::object()
          .set("metadata", Json::object().set("generateName", "runtime-watchdog-"))
          .set("involvedObject", object)
          .set("type", event.warning ? "Warning" : "Normal")
          .set("reason", event.reason)
          .set("message", event.message)
          .set("source", Json::object().set("component", "runtime-watchdog").set("host", target->node_name))
          .set("reportingComponent", "runtime-watchdog")
          .set("reportingInstance", target->node_name)
          .set("firstTimestamp", time)
          .set("lastTimestamp", time)
          .set("count", 1);
  return write(*target,
               {.method = "POST", .target = cat("/api/v1/namespaces/", escape_url(space), "/events")},
               "application/json", body, deadline);
}

}  // namespace
}  // namespace watchdog::kubernetes

void watchdog::add_kubernetes_handlers(Handlers& handlers) {
  handlers.add<kubernetes::PatchConditions>(kubernetes::patch_conditions);
  handlers.add<kubernetes::PostEvent>(kubernetes::post_event);
}
