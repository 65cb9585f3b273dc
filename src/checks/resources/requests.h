#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checks/attribution.h"
#include "checks/resources/amounts.h"
#include "engine/job.h"
#include "engine/process_id.h"

namespace watchdog::resources {

// A runtime, or the kubelet.
struct Daemon {
  std::string name;
  std::string unit;
  ProcessId process;
};

struct ReservationsRequest {
  static constexpr std::string_view kind = "reservations";
  static constexpr Lane lane = Lane::host;
  using Reply = Reservations;

  std::vector<std::string> arguments;
  std::string working_dir;
};

// The counters of one cgroup with all below it, or of one process.
struct Counters {
  Duration cpu{};
  std::int64_t working_set = 0;
  std::int64_t pids = 0;
  std::int64_t page_cache = 0;  // The part of the working set that the kernel can drop.
};

struct GroupUse {
  std::string cgroup;  // "/#PID" stands for a daemon that has no cgroup of its own.
  bool kube = false;
  Counters counters;
};

struct Holder {
  Attribution who;
  std::int64_t amount = 0;
};

// How much is used of something that can run out.
struct LimitUsage {
  enum class Kind {
    disk_bytes,
    disk_inodes,
    node_pids,
    cgroup_pids,
    node_fds,
    own_fds,
    inotify_instances,
    inotify_watches
  };

  Kind kind = Kind::disk_bytes;
  std::string place;  // The folder, cgroup, daemon or sysctl.
  std::int64_t used = 0;
  std::int64_t limit = 0;
  std::vector<std::string> daemons;  // Those that cannot do without it.
  std::vector<Holder> holders;       // Who has most of it, where measuring it shows that.
  std::int64_t kept_for_root = 0;    // Free beyond the limit, and the daemons may use it.
};

inline std::string format_use(LimitUsage::Kind kind, std::int64_t amount) {
  return kind == LimitUsage::Kind::disk_bytes ? format_bytes(amount) : cat(amount);
}

struct DaemonUse {
  std::string name;
  std::string cgroup;
  bool strained = false;  // A cheap sign that it may be waiting, which only WaitsRequest can confirm.
  std::int64_t threads = 0;
  std::int64_t shim_count = 0;  // These two only with UsageRequest::count_shims.
  Counters shims;
};

struct Usage {
  Time taken;
  std::vector<GroupUse> groups;
  std::vector<DaemonUse> daemons;
  std::vector<LimitUsage> limits;
  bool inotify_refused = false;
  Duration idle_cpu{};  // Of all cores, since boot.
};

struct UsageRequest {
  static constexpr std::string_view kind = "usage";
  static constexpr Lane lane = Lane::host;
  using Reply = Usage;

  std::vector<Daemon> daemons;
  std::string kube_cgroup;
  std::string system_cgroup;
  bool count_shims = false;
  Duration delay{};  // Before it measures.
};

// What one process did during a short probe. Each share is a percentage of that time.
struct Waits {
  bool stopped = false;
  int millicores = 0;  // What it got.

  // Shares in which at least one of its own threads...
  int runnable = 0;
  int denied_cpu = 0;  // ...was runnable from one sample to the next, and never ran.
  int blocked = 0;     // ...slept uninterruptibly,
  int blocked_on_memory = 0;
  int blocked_on_io = 0;         // judged by the kernel function.
  bool io_stands_still = false;  // The same threads waited for I/O throughout, and none of them ran.
  std::optional<int> node_io_pressure;

  // Of its cgroups, which its shims share. The pressures are PSI's "some".
  bool throttled = false;
  std::optional<int> cpu_pressure;
  std::optional<int> memory_pressure;
  std::optional<int> io_pressure;
  bool thrashing = false;  // It reads its own pages back from disk, and memory is at a limit.

  // What binds, in words.
  std::string cpu_limit;
  std::string memory_limit;
  std::string io_limit;
};

struct WaitsRequest {
  static constexpr std::string_view kind = "waits";
  static constexpr Lane lane = Lane::host;
  using Reply = Waits;

  ProcessId process;
};

enum class Bottleneck { cpu, memory, io };

struct ConsumersRequest {
  static constexpr std::string_view kind = "consumers";
  static constexpr Lane lane = Lane::host;
  using Reply = std::vector<Holder>;  // The few largest cgroups, in millicores, bytes, or bytes a second.

  Bottleneck bottleneck = Bottleneck::cpu;
};

struct Folder {
  std::string path;
  std::string daemon;  // The one that cannot start without room there, if any.
};

struct Disks {
  std::vector<LimitUsage> limits;
  std::string problem;  // Why a folder was left out.
};

// Bytes and inodes of each filesystem that holds one of the folders.
struct DisksRequest {
  static constexpr std::string_view kind = "disk-space";
  static constexpr Lane lane = Lane::disks;
  using Reply = Disks;

  std::vector<Folder> folders;
};

struct Holders {
  std::vector<Holder> holders;  // The few largest, largest first.
  // The largest files, then the largest of the recently written. For inodes, folders by their entries.
  std::vector<Holder> files;
  std::int64_t total = 0;  // Of all that was found.
  bool complete = true;
};

// Who uses a limit that is running out.
struct HoldersRequest {
  static constexpr std::string_view kind = "limit-holders";
  static constexpr Lane lane = Lane::disks;
  using Reply = Holders;

  LimitUsage::Kind limit = LimitUsage::Kind::disk_bytes;
  std::string place;
  std::vector<Folder> folders;  // Where to look for files.
  int daemon = 0;               // The pid whose own descriptors are counted.
};

struct InotifyRequest {
  static constexpr std::string_view kind = "inotify";
  static constexpr Lane lane = Lane::host;
  using Reply = std::vector<LimitUsage>;
};

// Kube: what the daemons keep in these folders, without images, layers, volumes and pods. System: its logs.
struct StorageRequest {
  static constexpr std::string_view kind = "storage";
  static constexpr Lane lane = Lane::disks;
  using Reply = Shares;

  std::vector<std::string> folders;
};

struct Capacity {
  Amounts total;
  std::int64_t huge_pages = 0;  // Bytes, which pods cannot use as memory.
};

struct CapacityRequest {
  static constexpr std::string_view kind = "capacity";
  static constexpr Lane lane = Lane::disks;
  using Reply = Capacity;

  std::string kubelet_root;
};

}  // namespace watchdog::resources
