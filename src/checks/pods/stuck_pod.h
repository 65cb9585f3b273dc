#pragma once

#include "checks/pods/causes.h"
#include "checks/pods/requests.h"
#include "checks/stop_errors.h"

// The diagnosis of one pod that does not go away.
namespace watchdog::pods {

// What is left of a pod on this node.
struct Remains {
  bool listed = false;  // The runtime has answered a list, so the counts mean something.
  std::size_t sandboxes = 0;
  std::size_t containers = 0;
  std::size_t running = 0;  // Of both.
  std::vector<std::string> ids;
  bool sandbox_ready = false;
  std::set<std::string> container_names;
  std::map<std::string, std::string> running_containers;  // The id for each name.
  std::string pod;                                        // As the runtime names it.
  PodFolder folder;
  bool volumes_known = false;
  bool processes_known = false;
  std::optional<BlockedProcess> blocked;
  std::optional<StopError> error;
};

// Fills in what the runtimes know.
Remains find_remains(const NodeView& node, std::string_view pod_uid);

// What the kubelet is still busy with, when nothing is wrong.
struct Wait {
  std::string what;  // Completes "it waits for".
  Duration limit{};  // How long the node lets it take.
  Time since{};      // The earliest that it can have begun.
  // False if it is up to the pod or to a registry, so that another node would wait as long.
  bool on_node = true;
};

// `progress` is the last time that the kubelet's work on the pod is known to have moved on or begun again.
std::optional<Wait> find_wait(const Context& context, const ApiPod& pod, const PodStatus& status,
                              const Remains& remains, Time progress);

// A fault that stops the pod from ending whatever it is waiting for: its own, or a daemon's.
std::optional<Finding> find_blocker(const Context& context, std::string_view pod_uid);
// That, or a fault that may explain a pod which waits for nothing else.
std::optional<Finding> find_cause(const Context& context, std::string_view pod_uid, const Remains& remains);

// Whether the node has done its part, and only a controller has not.
bool only_finalizers_hold(const Context& context, const ApiPod& pod, const Remains& remains);

Finding stuck_finding(const Context& context, const ApiPod& pod, const Remains& remains);
void blame_finalizers(const ApiPod& pod, Finding& finding);
// Sets the cause of a pod for which none was found. A shim is ruled out if it has answered `since` then.
void list_ruled_out(const Context& context, const ApiPod& pod, const Remains& remains, Time since,
                    Finding& finding);

// Adds the daemons' last error to a finding that does not have it yet: to the cause, unless that is a fault
// which another check has found.
void quote_error(const Remains& remains, Finding& finding);

// A pod that is not known to be deleted, and that the kubelet keeps failing to end.
Finding failed_stop_finding(const std::string& uid, const FailedStop& failure, const Remains& remains);
// Without the API server: a pod that has ended, and whose volumes the kubelet has not removed.
Finding lingering_finding(const std::string& uid, const Remains& remains, std::string_view why_unknown);

}  // namespace watchdog::pods
