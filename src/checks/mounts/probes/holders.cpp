#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "checks/mounts/probes/handlers.h"
#include "checks/mounts/probes/namespaces.h"
#include "host/fd.h"
#include "host/proc.h"

namespace watchdog::mounts {
namespace {

constexpr std::size_t max_holders = 10;
constexpr std::size_t max_maps_bytes = 32 * mebibyte;

// The host's mounts that belong to the pods in question, and that their own processes no longer use.
Result<std::vector<BusyMount>> find_leftovers(const HostMounts& host, const HolderSearch& request) {
  const PodContainers& pods = request.pods;
  std::map<std::string, std::string> pod_of_container;
  for (const auto& [uid, containers] : pods) {
    for (const std::string& id : containers) pod_of_container[id] = uid;
  }
  std::vector<BusyMount> leftovers;
  for (const Mount& mount : host.table().all()) {
    KnownMount known = host.identify(mount);
    if (known.purpose.kind == MountKind::rootfs)
      known.purpose.pod_uid = pod_of_container[known.purpose.container];
    if (pods.contains(known.purpose.pod_uid)) leftovers.push_back({std::move(known), {}});
  }
  if (leftovers.empty() || request.every_mount) return leftovers;

  const Result<std::string> cgroups = read_populated_cgroups();
  if (!cgroups) return cgroups.error();
  std::erase_if(leftovers, [&](const BusyMount& busy) {
    return has_process(*cgroups, busy.known.purpose, pods.at(busy.known.purpose.pod_uid));
  });
  return leftovers;
}

// Searches processes for holders. A path only picks the candidates, since any container can make up a path;
// the mount's id or device decides.
class Search {
 public:
  Search(const HostMounts& host, std::vector<BusyMount>& mounts) : host_(host), mounts_(mounts) {
    for (const BusyMount& busy : mounts) {
      const Purpose& purpose = busy.known.purpose;
      markers_.insert(purpose.kind == MountKind::rootfs ? purpose.container + "/rootfs"
                                                        : purpose.pod_uid + "/");
    }
  }

  // For a link in /proc/PID that has no fdinfo to give its mount's id.
  void scan_link(int pid, const std::string& entry, HolderKind kind) {
    const std::string link = proc_path(pid, entry);
    const std::string path = read_link(link).value_or("");
    if (!is_candidate(path)) return;
    const Fd file(open(link.c_str(), O_PATH | O_CLOEXEC));
    if (file) note_by_id(pid, mount_id_of(file.get()), kind, path);
  }

  void scan_files(int pid, Deadline deadline) {
    for (const int fd : list_fds(pid)) {
      if (deadline.passed()) return;
      const std::string path = read_fd_link(pid, fd);
      if (!is_candidate(path)) continue;
      const std::string info = read_proc(pid, cat("fdinfo/", fd));
      note_by_id(pid, number_after(info, "mnt_id:"), HolderKind::fd, path,
                 number_after(info, "pos:").value_or(0));
    }
  }

  void scan_mappings(int pid) {
    const std::string maps = read_file(proc_path(pid, "maps"), max_maps_bytes).value_or("");
    if (!is_candidate(maps)) return;
    for (const std::string_view line : split(maps, "\n")) {
      if (!is_candidate(line)) continue;
      const std::vector<std::string_view> range = split(line.substr(0, line.find(' ')), "-");
      if (range.size() != 2) continue;
      scan_link(pid, cat("map_files/", unpadded(range[0]), '-', unpadded(range[1])), HolderKind::mapping);
    }
  }

 private:
  static std::string_view unpadded(std::string_view number) {
    return number.substr(std::min(number.find_first_not_of('0'), number.size() - 1));
  }

  bool is_candidate(std::string_view text) const {
    return std::ranges::any_of(markers_, [&](const std::string& marker) { return contains(text, marker); });
  }

  // The host's mount that cannot be unmounted while this one is in use: itself, or the one that propagates
  // to it. A private copy holds up nothing.
  BusyMount* blocked_by(int pid, int mount_id) {
    for (BusyMount& busy : mounts_) {
      if (busy.known.mount.id == mount_id) return &busy;
    }
    if (host_.table().find(mount_id) != nullptr) return nullptr;
    const MountTable& foreign = table_of(pid);
    const Mount* mount = foreign.find(mount_id);
    const Mount* parent = mount != nullptr ? foreign.parent_of(*mount) : nullptr;
    if (parent == nullptr || !host_.propagates_to(*parent)) return nullptr;
    const std::string host_path = host_.identify(*mount, foreign).host_path;
    for (BusyMount& busy : mounts_) {
      if (busy.known.host_path == host_path && busy.known.mount.device == mount->device) return &busy;
    }
    return nullptr;
  }

  const MountTable& table_of(int pid) {
    const auto [entry, is_new] = tables_.try_emplace(namespace_of(pid));
    if (is_new) entry->second = read_table({entry->first, pid}).value_or({});
    return entry->second;
  }

  void note_by_id(int pid, std::optional<std::int64_t> mount_id, HolderKind kind, const std::string& path,
                  std::int64_t offset = 0) {
    BusyMount* busy = mount_id ? blocked_by(pid, static_cast<int>(*mount_id)) : nullptr;
    if (busy == nullptr) return;
    busy->activity += std::hash<std::string>{}(cat(pid, ' ', offset, path));
    busy->syncing |= read_process_stat(pid).value_or({}).state == 'D';
    if (busy->holders.size() >= max_holders) return;
    const auto is_same = [pid](const Holder& holder) { return holder.occupant.process.pid == pid; };
    if (std::ranges::none_of(busy->holders, is_same))
      busy->holders.push_back({kind, read_occupant(pid), path});
  }

  const HostMounts& host_;
  std::vector<BusyMount>& mounts_;
  std::set<std::string> markers_;
  std::map<std::uint64_t, MountTable> tables_;
};

void add_submounts(const HostMounts& host, BusyMount& busy) {
  for (const Mount* child : host.table().children_of(busy.known.mount)) {
    // One that is stacked on the same path is what the kubelet unmounts first.
    if (child->point == busy.known.mount.point) continue;
    busy.holders.push_back({.kind = HolderKind::submount, .path = child->point});
    if (busy.holders.size() > max_holders) return;
  }
}

}  // namespace

Result<std::vector<BusyMount>> find_holders(const HolderSearch& request, Deadline deadline) {
  const Deadline searching = deadline.at_most(deadline.left() * 4 / 5);
  const Result<HostMounts> host = read_host_mounts(request.folders);
  if (!host) return host.error();
  Result<std::vector<BusyMount>> mounts = find_leftovers(*host, request);
  if (!mounts || mounts->empty()) return mounts;

  // Cheapest first, so that what is found stands even if the time runs out.
  Search search(*host, *mounts);
  std::vector<int> pids = list_pids();
  std::erase(pids, getpid());
  for (const int pid : pids) {
    search.scan_link(pid, "root", HolderKind::root);
    search.scan_link(pid, "cwd", HolderKind::cwd);
  }
  for (const int pid : pids) search.scan_files(pid, searching);
  for (BusyMount& busy : *mounts) add_submounts(*host, busy);

  const auto is_free = [](const BusyMount& busy) { return busy.holders.empty(); };
  if (request.read_mappings && std::ranges::any_of(*mounts, is_free)) {
    for (const int pid : pids) {
      if (!searching.passed()) search.scan_mappings(pid);
    }
  }
  if (!request.every_mount) std::erase_if(*mounts, is_free);
  if (mounts->empty() && searching.passed()) {
    return Error{ErrorKind::timeout, "no time was left to look through every process for a mount's holder"};
  }
  return mounts;
}

}  // namespace watchdog::mounts
