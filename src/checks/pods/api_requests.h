#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/process_id.h"

// The jobs that talk to the API server.
namespace watchdog::cluster {

struct ApiTarget {
  std::string kubeconfig;      // Empty to look in the usual places.
  std::string node_name;       // Empty for the host name.
  bool name_is_fixed = false;  // Otherwise the name in a node's client certificate wins.
  ProcessId kubelet;           // Whose environment a credential plugin gets; pid 0 for our own.
};

struct ApiPod {
  std::string uid;
  std::string name;  // "namespace/name"
  std::optional<Time> deleted_at;
  bool released = false;  // Its grace period is 0: the API server no longer waits for the kubelet.
  std::vector<std::string> finalizers;
};

// A container of a deleted pod: its spec, and its state as the kubelet last reported it.
struct ContainerStatus {
  std::string name;
  std::string image;
  std::string pull_policy;
  std::string id;
  bool has_post_start = false;
  bool has_pre_stop = false;
  bool blocks_later_ones = false;  // An init container that is no sidecar.
  bool waiting = false;
  bool finished = false;  // It has ended, and is not restarted.
};

struct PodStatus {
  Duration grace{};
  bool terminal = false;                    // Its phase is Succeeded or Failed: the kubelet has stopped it.
  bool stopping = false;                    // That, or a container has ended since the deletion.
  WallTime changed;                         // The latest time in its status.
  std::vector<ContainerStatus> containers;  // In the order in which they start.
};

struct NodeCondition {
  std::string type;
  std::string status;
  std::string reason;
  std::string message;
  WallTime since;
};

struct Pause {
  std::string value;  // Of the annotation.
  std::optional<WallTime> until;
  std::optional<Duration> length;  // If the value is a time span, which runs from when we first saw it.

  bool operator==(const Pause&) const = default;
};

struct ApiNode {
  std::vector<NodeCondition> conditions;
  std::optional<Pause> pause;
  std::string version;  // Its resourceVersion.
};

struct ClusterView {
  std::string pods_problem;  // Why `pods` may be out of date; empty if it is not.
  std::string node_problem;
  std::uint64_t pods_version = 0;
  std::optional<std::vector<ApiPod>> pods;  // Unless the asker has this version already.
  std::optional<ApiNode> node;
  std::vector<NodeCondition> readiness;       // Each value of the Ready condition since the last probe.
  std::map<std::string, PodStatus> statuses;  // Of deleted pods, by uid. Only after a list.
};

struct ClusterProbe {
  static constexpr std::string_view kind = "cluster";
  static constexpr Lane lane = Lane::network;
  using Reply = ClusterView;

  ApiTarget target;
  std::string pause_annotation;
  bool watch = true;     // Answer from watches that outlive the job. Otherwise list once.
  bool confirm = false;  // List the pods now, even though the watch seems well.
  std::uint64_t pods_version = 0;
};

struct StopWatching {
  static constexpr std::string_view kind = "cluster-stop";
  static constexpr Lane lane = Lane::network;
  using Reply = Done;
};

struct PatchConditions {
  static constexpr std::string_view kind = "conditions";
  static constexpr Lane lane = Lane::network;
  using Reply = Done;

  ApiTarget target;
  WallTime now;
  std::vector<NodeCondition> set;
  std::vector<std::string> remove;
  std::string
      node_version;  // The patch fails if the node has changed since, so it overwrites no one's write.
};

struct Event {
  std::string pod;  // "namespace/name"; empty for the node.
  std::string pod_uid;
  bool warning = true;
  std::string reason;
  std::string message;
  WallTime time;
};

struct PostEvent {
  static constexpr std::string_view kind = "event";
  static constexpr Lane lane = Lane::network;
  using Reply = Done;

  ApiTarget target;
  Event event;
};

}  // namespace watchdog::cluster
