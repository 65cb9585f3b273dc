#pragma once

#include "checks/pods/causes.h"
#include "checks/pods/node_requests.h"

// The diagnosis of one pod that does not go away.
namespace watchdog::pods {

// What is left of a pod on this node.
struct Remains {
  std::size_t sandboxes = 0;
  std::size_t containers = 0;
  std::size_t running = 0;  // Of both.
  std::vector<std::string> ids;
  bool sandbox_ready = false;
  std::set<std::string> container_names;
  std::map<std::string, std::string> running_containers;  // The id for each name.
  std::string pod;                                        // As the runtime names it.
  std::vector<std::string> volumes;
  std::string open_volume;
  bool volumes_known = false;
  bool processes_known = false;
  std::optional<BlockedProcess> blocked;
};

// Fills in what the runtimes know.
Remains find_remains(const NodeView& node, std::string_view pod_uid);

// A fault that stops the pod from ending whatever it is waiting for: its own, or a daemon's.
std::optional<Cause> find_blocker(const Context& context, std::string_view pod_uid);
// That, or a fault that may explain a pod which waits for nothing else.
std::optional<Cause> find_cause(const Context& context, std::string_view pod_uid, const Remains& remains);

// Whether the pod's shim has answered since then, or it has none.
bool has_shim_answered(const Context& context, const Remains& remains, Time since);

// Whether the node has done its part, and only a controller has not.
bool only_finalizers_hold(const Context& context, const ApiPod& pod, const Remains& remains);

Finding stuck_finding(const Context& context, const ApiPod& pod, const Remains& remains);
void blame_finalizers(const ApiPod& pod, Finding& finding);
void list_ruled_out(const Context& context, const ApiPod& pod, const Remains& remains, bool shim_answered,
                    Finding& finding);

// Without the API server: a pod that has ended, and whose volumes the kubelet has not removed.
Finding lingering_finding(const std::string& uid, const std::string& pod, const Remains& remains,
                          std::string_view why_unknown);

}  // namespace watchdog::pods
