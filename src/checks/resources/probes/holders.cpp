// Finds who holds the PIDs or the file descriptors that are running out.
#include "checks/resources/probes/holders.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.h"
#include "checks/resources/probes/probes.h"
#include "host/attribution.h"
#include "host/cgroup.h"
#include "host/fd.h"
#include "host/proc.h"

namespace watchdog::resources {
namespace {

using Kind = LimitUsage::Kind;

void count_threads(int pid, const std::string& cgroup, HolderCounts& counts) {
  const Result<ProcessStat> process = read_process_stat(pid);
  if (!process) return;
  // A zombie keeps its PID until its parent waits for it.
  const int holder = process->state == 'Z' && process->threads <= 1 ? process->parent : pid;
  if (cgroup == "/" || is_within(read_cgroup_paths(holder).pids, cgroup))
    counts.add_process(holder, std::max(process->threads, 1));
}

// A connection counts for its client, and a log or a FIFO for its pod. Borrowing a socket needs Linux 5.6.
void count_descriptor(int daemon, const Fd& pidfd, int fd, HolderCounts& counts) {
  const std::string target = read_fd_link(daemon, fd);
  if (target.starts_with('/')) {
    Attribution owner = owner_of_path(target);
    owner.name = owner.name.empty() ? cat("files in ", folder_of(target), "/") : "files";
    return counts.add(owner, 1);
  }
  if (target.starts_with("socket:")) {
    const Fd socket(static_cast<int>(syscall(SYS_pidfd_getfd, pidfd.get(), fd, 0)));
    ucred peer{};
    socklen_t size = sizeof peer;
    const bool has_peer = getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
    if (has_peer && peer.pid > 1 && peer.pid != daemon) return counts.add_process(peer.pid, 1);
  }
  const bool numbered = target.starts_with("socket:") || target.starts_with("pipe:");
  if (!target.empty()) counts.add({.name = numbered ? target.substr(0, target.find(':')) + "s" : target}, 1);
}

}  // namespace

void HolderCounts::add(const Attribution& who, std::int64_t amount) {
  if (amount <= 0) return;
  amounts_[{who.name, who.unit, who.pod_uid.empty() ? who.container : "", who.pod_uid}] += amount;
  total_ += amount;
}

void HolderCounts::add_process(int pid, std::int64_t amount) {
  if (amount <= 0) return;
  Attribution who = read_owner(pid);
  who.name = read_process_name(pid);
  if (!who.name.empty()) add(who, amount);
}

std::vector<Holder> HolderCounts::largest() const {
  constexpr std::size_t max_holders = 3;
  std::vector<Holder> holders;
  holders.reserve(amounts_.size());
  for (const auto& [key, amount] : amounts_) {
    const auto& [name, unit, container, pod_uid] = key;
    holders.push_back({{0, name, unit, container, pod_uid}, amount});
  }
  std::ranges::stable_sort(holders, std::greater{}, &Holder::amount);
  holders.resize(std::min(holders.size(), max_holders));
  return holders;
}

// The first match decides, so that nothing which a pod creates below its own folder can blame another.
Attribution owner_of_path(std::string_view path) {
  const std::vector<std::string_view> names = split(path, "/");
  for (std::size_t index = 2; index < names.size(); ++index) {
    const std::string_view name = names[index];
    const std::string_view parent = names[index - 1];
    const auto folder = [&] { return std::string(path.data(), name.data() + name.size()); };
    // The kubelet's pods/UID, and pods/NAMESPACE_NAME_UID for the logs.
    if (parent == "pods") {
      if (std::string uid = pod_of_cgroup(cat("pod", name.substr(name.rfind('_') + 1))); !uid.empty())
        return {.name = folder(), .pod_uid = std::move(uid)};
    }
    // Layers, blobs and Docker's volumes have names that look like ids too.
    const bool lists_containers = parent.ends_with("containers") || parent == "sandboxes" ||
                                  parent == "containerd" || names[index - 2].ends_with(".task");
    if (lists_containers && is_container_id(name)) return {.name = folder(), .container = std::string(name)};
  }
  return {};
}

Result<Holders> find_holders(const HoldersRequest& request, Deadline deadline) {
  const Deadline enough = deadline.at_most(deadline.left() * 3 / 4);
  if (request.limit == Kind::disk_bytes || request.limit == Kind::disk_inodes)
    return find_large_files(request, enough);
  HolderCounts counts;
  const bool of_daemon = request.limit == Kind::own_fds;
  const Fd pidfd(of_daemon ? static_cast<int>(syscall(SYS_pidfd_open, request.daemon, 0)) : -1);
  for (const int number : of_daemon ? list_fds(request.daemon) : list_pids()) {
    if (enough.passed()) break;
    if (of_daemon) {
      count_descriptor(request.daemon, pidfd, number, counts);
    } else if (request.limit == Kind::node_fds) {
      counts.add_process(number, count_fds(number));
    } else {
      count_threads(number, request.limit == Kind::cgroup_pids ? request.place : "/", counts);
    }
  }
  return Holders{.holders = counts.largest(), .total = counts.total(), .complete = !enough.passed()};
}

}  // namespace watchdog::resources
