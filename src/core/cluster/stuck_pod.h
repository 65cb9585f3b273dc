#pragma once

#include "core/cluster/causes.h"
#include "core/cluster/node_requests.h"

// The diagnosis of one pod that does not go away.
namespace watchdog::cluster {

// What is left of a pod on this node.
struct Remains {
  std::size_t sandboxes = 0;
  std::size_t containers = 0;
  std::size_t running = 0;  // Of both.
  std::vector<std::string> ids;
  std::string pod;  // As the runtime names it.
  std::vector<std::string> volumes;
  bool processes_known = false;
  std::optional<BlockedProcess> blocked;
};

// Fills in what the runtimes know.
Remains find_remains(const NodeView& node, std::string_view pod_uid);

std::optional<Cause> find_cause(const Context& context, std::string_view pod_uid, const Remains& remains);

// Whether the node has done its part, and only a controller has not.
bool only_finalizers_hold(const Context& context, const ApiPod& pod, const Remains& remains);

Finding stuck_finding(const Context& context, const ApiPod& pod, const Remains& remains);
void blame_finalizers(const ApiPod& pod, Finding& finding);
void list_ruled_out(const Context& context, const ApiPod& pod, const Remains& remains, Finding& finding);

// Without the API server: a pod that has ended, and whose volumes the kubelet has not removed.
Finding lingering_finding(const std::string& uid, const std::string& pod, const Remains& remains,
                          std::string_view why_unknown);

}  // namespace watchdog::cluster
