#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "checks/resources/probes/cgroups.h"
#include "checks/resources/probes/probes.h"
#include "host/fd.h"
#include "host/proc.h"
#include "kubelet/quantity.h"

namespace watchdog::resources {
namespace {

constexpr int max_entries = 20'000;
constexpr int deepest_folder = 8;
constexpr std::int64_t bytes_per_block = 512;

// Images, layers and what belongs to pods: the kubelet collects or evicts these, and no reservation covers
// them. They are also where nearly all files and every mount of a workload are.
constexpr std::string_view workload_folders =
    "snapshots blobs ingest tmpmounts overlay overlay2 overlay-images overlay-layers fuse-overlayfs vfs "
    "btrfs zfs "
    "devicemapper rootfs image buildkit volumes mounts pods plugins containers";

struct Filesystem {
  dev_t device = 0;
  struct statvfs space {};
};

Result<Filesystem> find_filesystem(const std::string& path) {
  const Fd folder(open(on_host(path).c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  Filesystem filesystem;
  if (!folder || fstat(folder.get(), &status) != 0 || fstatvfs(folder.get(), &filesystem.space) != 0) {
    return errno_error(path);
  }
  filesystem.device = status.st_dev;
  return filesystem;
}

// Like du -x, within a budget.
class StorageCounter {
 public:
  explicit StorageCounter(Deadline deadline) : deadline_(deadline) {}

  std::int64_t add_up(const std::string& folder) {
    struct stat status {};
    return stat(on_host(folder).c_str(), &status) == 0 ? add_up(on_host(folder), status.st_dev, 0) : 0;
  }

 private:
  std::int64_t add_up(const std::string& folder, dev_t device, int depth) {
    std::int64_t bytes = 0;
    for (const std::string& name : list_folder(folder).value_or({})) {
      if (--entries_left_ < 0 || deadline_.passed()) break;
      if (std::ranges::count(skipped_, name) > 0) continue;
      struct stat status {};
      const std::string path = cat(folder, "/", name);
      if (lstat(path.c_str(), &status) != 0 || status.st_dev != device) continue;
      bytes += status.st_blocks * bytes_per_block;
      if (S_ISDIR(status.st_mode) && depth < deepest_folder) bytes += add_up(path, device, depth + 1);
    }
    return bytes;
  }

  Deadline deadline_;
  int entries_left_ = max_entries;
  std::vector<std::string_view> skipped_ = split(workload_folders);
};

}  // namespace

std::string on_host(const std::string& path) {
  static const bool reachable = exists("/proc/1/root/proc");
  return reachable ? "/proc/1/root" + path : path;
}

Result<Disks> measure_disks(const DisksRequest& request, Deadline /*deadline*/) {
  std::vector<LimitUsage> limits;
  std::optional<Error> failure;
  std::map<dev_t, std::size_t> first_limit_of;
  for (const Folder& folder : request.folders) {
    const Result<Filesystem> filesystem = find_filesystem(folder.path);
    if (filesystem.failed_with(ErrorKind::not_found)) continue;
    if (!filesystem) {
      failure = filesystem.error();
      continue;
    }
    const auto [first, is_new] = first_limit_of.try_emplace(filesystem->device, limits.size());
    if (is_new) {
      // As df counts: the blocks kept for root are neither used nor free.
      const struct statvfs& space = filesystem->space;
      const auto used = static_cast<std::int64_t>((space.f_blocks - space.f_bfree) * space.f_frsize);
      const auto available = static_cast<std::int64_t>(space.f_bavail * space.f_frsize);
      limits.push_back({LimitUsage::Kind::disk_bytes, folder.path, used, used + available});
      limits.back().kept_for_root =
          std::max<std::int64_t>(static_cast<std::int64_t>(space.f_bfree * space.f_frsize) - available, 0);
      limits.push_back({LimitUsage::Kind::disk_inodes, folder.path,
                        static_cast<std::int64_t>(space.f_files - space.f_ffree),
                        static_cast<std::int64_t>(space.f_files)});
    }
    if (folder.daemon.empty()) continue;
    limits[first->second].daemons.push_back(folder.daemon);
    limits[first->second + 1].daemons.push_back(folder.daemon);
  }
  if (failure && limits.empty()) return *failure;
  return Disks{std::move(limits), failure ? failure->message : ""};
}

Result<Shares> add_up_storage(const StorageRequest& request, Deadline deadline) {
  const Deadline enough = deadline.at_most(deadline.left() / 2);
  Shares shares{.system = {.storage = StorageCounter(enough).add_up("/var/log")}};
  for (const std::string& folder : request.folders)
    shares.kube.storage += StorageCounter(enough).add_up(folder);
  return shares;
}

Result<Capacity> measure_capacity(const CapacityRequest& request, Deadline /*deadline*/) {
  const Result<std::string> meminfo = read_file("/proc/meminfo");
  if (!meminfo) return meminfo.error();
  const auto bytes = [&meminfo](std::string_view key) {
    return number_after(*meminfo, key).value_or(0) * 1024;
  };
  const std::int64_t cores = count_cpus(trim(read_or_empty("/sys/devices/system/cpu/online"))).value_or(0);
  Capacity capacity{.total = {.cpu = std::max<std::int64_t>(cores, 1) * 1000,
                              .memory = bytes("MemTotal:"),
                              .pids = read_pid_limit().first},
                    .huge_pages = bytes("Hugetlb:")};
  // While an image is baked, the kubelet's folder may not exist yet.
  for (const std::string& folder : lineage(request.kubelet_root)) {
    if (const Result<Filesystem> filesystem = find_filesystem(folder + "/")) {
      capacity.total.storage =
          static_cast<std::int64_t>(filesystem->space.f_blocks * filesystem->space.f_frsize);
      break;
    }
  }
  return capacity;
}

}  // namespace watchdog::resources
