#pragma once

#include <set>

#include "engine/api_view.h"
#include "engine/job.h"

namespace watchdog::pods {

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
  bool crash_looping = false;
  bool finished = false;  // It has ended, and is not restarted.
};

struct PodStatus {
  Duration grace{};
  bool terminal = false;                    // Its phase is Succeeded or Failed: the kubelet has stopped it.
  bool stopping = false;                    // That, or a container has ended since the deletion.
  WallTime changed;                         // The latest time in its status.
  std::vector<ContainerStatus> containers;  // In the order in which they start.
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

struct PodFolder {
  std::string pod;  // "namespace/name", where the node's log folders tell it.
  bool has_run = false;
  std::vector<std::string> volumes;
  std::string open_volume;  // One in which the kubelet has a folder open, to delete or chown its files.
};

struct PodFoldersProbe {
  static constexpr std::string_view kind = "pod-folders";
  static constexpr Lane lane = Lane::disks;
  using Reply = std::map<std::string, PodFolder>;  // By uid.

  std::string root_dir;
  std::set<std::string> skip;
  int kubelet_pid = 0;
};

struct BlockedProcess {
  int pid = 0;
  std::string description;
};

// Looks for a thread that stays in state D, in the cgroups of these pods.
struct BlockedProcessProbe {
  static constexpr std::string_view kind = "pod-processes";
  static constexpr Lane lane = Lane::host;
  using Reply = std::map<std::string, BlockedProcess>;  // By uid.

  std::set<std::string> uids;
};

// The kubelet's failures to end one pod.
struct FailedStop {
  std::string pod;       // "namespace/name", if the log tells it.
  bool unmount = false;  // It has stopped, and a volume is not torn down.
  std::string error;
  Time first{};
  Time last{};
};

struct FailedStopsProbe {
  static constexpr std::string_view kind = "failed-stops";
  static constexpr Lane lane = Lane::disks;
  using Reply = std::map<std::string, FailedStop>;  // By uid.

  std::string unit;
  Time since{};
};

// What only the API server could tell us again, and so is kept on disk.
struct Memory {
  std::optional<Pause> pause;
  std::vector<WallTime> not_ready;
  bool has_conditions = false;  // Some of ours are on the node.

  bool operator==(const Memory&) const = default;
};

struct LoadMemory {
  static constexpr std::string_view kind = "cluster-load";
  static constexpr Lane lane = Lane::store;
  using Reply = Memory;
};

struct SaveMemory {
  static constexpr std::string_view kind = "cluster-save";
  static constexpr Lane lane = Lane::store;
  using Reply = Done;

  Memory memory;
};

}  // namespace watchdog::pods
