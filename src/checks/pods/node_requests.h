#pragma once

#include <map>
#include <set>

#include "checks/pods/api_requests.h"

// The jobs that stay on the node.
namespace watchdog::pods {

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
