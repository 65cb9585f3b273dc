#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "checks/mounts/mount_table.h"
#include "engine/job.h"
#include "engine/process_id.h"

// What the mounts check asks of the workers, and what they answer.
namespace watchdog::mounts {

// Where the kubelet and the runtimes mount things.
struct Folders {
  std::string kubelet;
  std::vector<std::string> runtimes;
  // These lead to the mount namespace that has the pods' mounts. A daemon that is not running has pid 0.
  int kubelet_pid = 0;
  std::vector<int> runtime_pids;

  bool operator==(const Folders&) const = default;
};

enum class MountKind {
  other,
  kubelet_tmpfs,  // A secret, projected or downward API volume: a copy of what the API server has.
  volume,         // Any other mount in a pod's folder. It may hold data.
  rootfs,
};

// What a mount is for, going by its place on the host.
struct Purpose {
  MountKind kind = MountKind::other;
  std::string pod_uid;
  std::string volume;
  std::string container;  // For a rootfs.
};

struct KnownMount {
  Mount mount;            // As its own namespace has it.
  std::string host_path;  // Where the host has it, or had it. Empty if it never did.
  Purpose purpose;
  int namespace_pid = 0;  // A process in the daemons' mount namespace, if that is not PID 1's.
};

struct Occupant {
  ProcessId process;
  std::string command;
  std::string unit;
  std::string container;
  bool traced = false;
  Time started{};
};

struct TableSize {
  std::size_t total = 0;
  std::size_t unrelated = 0;  // Those that do not come and go with pods.
  std::size_t tallest_stack = 0;
  std::string stacked_at;
};

struct TableLimits {
  std::size_t total = 0;
  std::size_t stack = 0;
};

inline bool is_oversized(const TableSize& size, const TableLimits& limits) {
  return size.total > limits.total || size.tallest_stack > limits.stack;
}

// How to reach a mount namespace: a process in it, or else the file on the host that keeps it alive.
struct NamespaceRef {
  std::uint64_t id = 0;
  int pid = 0;
  std::string pin;

  bool operator==(const NamespaceRef&) const = default;
};

// A mount namespace other than the host's.
struct ForeignNamespace {
  NamespaceRef ref;
  Occupant occupant;
  TableSize size;
  std::string unpropagated;     // The widest host folder that it shows without following the host's unmounts.
  std::string unpropagated_at;  // Where it shows that.
  std::vector<KnownMount> copies;  // Of pods' mounts. In a survey, only those that the host no longer has.
  std::vector<KnownMount> remote;  // Those that can hang, and that the host does not have.
  std::map<int, std::string> refusals;  // Why a copy must not be unmounted, by its id.
};

struct Survey {
  TableSize size;
  std::set<std::string> mounted_pods;
  std::vector<KnownMount> remote;
  std::vector<ForeignNamespace> foreign_namespaces;  // Only those with something to tell.
  std::size_t namespaces = 0;
  std::size_t unread = 0;             // Namespaces for which the time ran out.
  bool copies_block_removal = false;  // This kernel refuses to remove a folder that is mounted on anywhere.
};

struct SurveyRequest {
  static constexpr std::string_view kind = "mount-survey";
  static constexpr Lane lane = Lane::host;
  using Reply = Survey;

  Folders folders;
  Duration rescan{};  // A table that was read longer ago is read again.
  TableLimits limits;
};

enum class HolderKind { cwd, root, fd, mapping, submount };

struct Holder {
  HolderKind kind = HolderKind::cwd;
  Occupant occupant;  // None for a submount.
  std::string path;
};

struct BusyMount {
  KnownMount known;  // Its pod is set for a rootfs too.
  std::vector<Holder> holders;
  std::size_t activity = 0;  // A hash of the holders' paths and offsets, which changes as they work.
  bool syncing = false;      // A holder is in uninterruptible sleep, as during a flush.
};

// The ids of a pod's containers and sandboxes, by its uid.
using PodContainers = std::map<std::string, std::vector<std::string>>;

// Finds who holds the volumes of those pods, and the root file systems of those containers, that have no
// process left.
struct HolderSearch {
  static constexpr std::string_view kind = "mount-holders";
  static constexpr Lane lane = Lane::disks;
  using Reply = std::vector<BusyMount>;

  Folders folders;
  PodContainers pods;
  bool read_mappings = true;
  bool every_mount = false;  // Also those that the pod still uses, and those that nobody holds.
};

struct ProbeTarget {
  Device device = 0;
  std::string path;
  std::set<std::string> pods;  // The uids of those that have it mounted.
};

struct ProbeResult {
  std::string fault;  // Such as "does not answer"; empty if it answered.
  Duration latency{};
  bool awaits_server = false;  // A FUSE mount whose server has not yet answered the kernel's FUSE_INIT.
  std::set<std::string> pods_with_process;  // Of the target's pods. Known only with a fault.
};

// Asks each file system for its size. One that was not reached in time has no entry in the reply.
struct MountProbe {
  static constexpr std::string_view kind = "mount-probe";
  static constexpr Lane lane = Lane::disks;
  using Reply = std::map<Device, ProbeResult>;

  std::vector<ProbeTarget> targets;
  Duration timeout{};
  int namespace_pid = 0;  // As in KnownMount.
};

// Lazily detaches one mount, if all that the finding rested on is still true.
struct UnmountRequest {
  static constexpr std::string_view kind = "unmount";
  static constexpr Lane lane = Lane::disks;
  using Reply = ActionReply;

  Folders folders;
  KnownMount known;
  std::vector<std::string> containers;  // The pod's.
  NamespaceRef foreign;                 // Left empty for the host.
  bool may_hold_data = false;
};

}  // namespace watchdog::mounts
