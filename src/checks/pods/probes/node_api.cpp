#include <algorithm>
#include <array>

#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "clients/kubernetes/api.h"
#include "clients/kubernetes/credential_plugin.h"
#include "clients/kubernetes/formats.h"
#include "host/file.h"
#include "host/host_name.h"

namespace watchdog::cluster {
namespace {

using kubernetes::escape_url;

// For a kubelet whose flags cannot be read: it is stopped, or runs inside k3s.
constexpr std::array usual_kubeconfigs{
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    "/var/lib/kubelet/kubeconfig",
    "/etc/kubernetes/kubelet.conf",
};

Result<Done> write(const ApiTarget& target, HttpRequest request, const char* type, const Json& body,
                   Deadline deadline) {
  request.headers["Content-Type"] = type;
  request.body = body.dump();
  const auto response = kubernetes::call_api(target.kubeconfig, std::move(request), deadline);
  if (!response) return response.error();
  return Done{};
}

}  // namespace

Result<ApiTarget> resolve(ApiTarget target) {
  kubernetes::use_environment_of(target.kubelet);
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
  const auto config = kubernetes::read_kubeconfig(target.kubeconfig);
  if (!config) return config.error();
  constexpr std::string_view prefix = "system:node:";
  const std::string user = kubernetes::common_name(config->server.tls_settings.certificate_pem);
  if (user.starts_with(prefix)) target.node_name = user.substr(prefix.size());
  if (target.node_name.empty()) target.node_name = host_name();
  return target;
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

}  // namespace watchdog::cluster
