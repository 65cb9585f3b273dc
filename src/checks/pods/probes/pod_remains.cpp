#include <algorithm>
#include <thread>

#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "host/cgroup.h"
#include "host/proc.h"

namespace watchdog::pods {
namespace {

constexpr std::size_t volume_limit = 50;

// The kubelet names each log folder NAMESPACE_NAME_UID.
std::string name_from_logs(const std::vector<std::string>& log_folders, std::string_view uid) {
  for (const std::string& folder : log_folders) {
    const auto parts = split(folder, "_");
    if (parts.size() == 3 && parts[2] == uid) return cat(parts[0], '/', parts[1]);
  }
  return {};
}

// Reads only the folders above the mount points, so a dead mount cannot block it.
std::vector<std::string> list_volumes(const std::string& pod_folder) {
  std::vector<std::string> volumes;
  for (const std::string& plugin : list_folder(pod_folder + "/volumes").value_or({})) {
    for (std::string& name : list_folder(cat(pod_folder, "/volumes/", plugin)).value_or({})) {
      if (volumes.size() < volume_limit) volumes.push_back(std::move(name));
    }
  }
  return volumes;
}

// Each path is ROOT/pods/UID/volumes/PLUGIN/NAME, or one below it.
void add_open_volumes(const PodFoldersProbe& request, PodFoldersProbe::Reply& folders) {
  if (request.kubelet_pid == 0 || folders.empty()) return;
  const std::string prefix = request.root_dir + "/pods/";
  for (const int fd : list_fds(request.kubelet_pid)) {
    const std::string path = read_fd_link(request.kubelet_pid, fd);
    if (!path.starts_with(prefix)) continue;
    const auto parts = split(std::string_view(path).substr(prefix.size()), "/");
    if (parts.size() < 4 || parts[1] != "volumes") continue;
    if (const auto folder = folders.find(std::string(parts[0])); folder != folders.end())
      folder->second.open_volume = parts[3];
  }
}

bool is_blocked(int thread) {
  return trim(read_status_field(thread, "State")).starts_with('D');
}

struct BlockedThread {
  std::string uid;
  int pid;
  int thread;
  std::string switches;
};

std::string count_switches(int thread) {
  return read_status_field(thread, "voluntary_ctxt_switches");
}

}  // namespace

Result<PodFoldersProbe::Reply> read_pod_folders(const PodFoldersProbe& request, Deadline) {
  const auto uids = list_folder(request.root_dir + "/pods");
  if (!uids) return uids.error();
  PodFoldersProbe::Reply folders;
  std::optional<std::vector<std::string>> log_folders;
  for (const std::string& uid : *uids) {
    if (request.skip.contains(uid)) continue;
    if (!log_folders) log_folders = list_folder("/var/log/pods").value_or({});
    const std::string path = cat(request.root_dir, "/pods/", uid);
    folders[uid] = {name_from_logs(*log_folders, uid), exists(path + "/containers"), list_volumes(path)};
  }
  add_open_volumes(request, folders);
  return folders;
}

Result<BlockedProcessProbe::Reply> find_blocked_processes(const BlockedProcessProbe& request,
                                                          Deadline deadline) {
  std::vector<BlockedThread> candidates;
  for (const int pid : list_pids()) {
    if (deadline.passed()) return Error{ErrorKind::local, "there was no time to look at every process"};
    const std::string uid = pod_of_cgroup(read_proc(pid, "cgroup"));
    if (!request.uids.contains(uid)) continue;
    for (const int thread : list_threads(pid)) {
      if (is_blocked(thread)) candidates.push_back({uid, pid, thread, count_switches(thread)});
    }
  }
  // Every disk read passes through state D. One that is stuck has not run at all a moment later.
  if (!candidates.empty()) std::this_thread::sleep_for(std::min<Duration>(500ms, deadline.left() / 2));
  BlockedProcessProbe::Reply blocked;
  for (const BlockedThread& candidate : candidates) {
    if (!is_blocked(candidate.thread) || count_switches(candidate.thread) != candidate.switches) continue;
    const std::string wait_point = read_wait_point(candidate.thread);
    const std::string description =
        cat(candidate.thread == candidate.pid ? "" : cat("thread ", candidate.thread, " of "), "pid ",
            candidate.pid, " (", read_status_field(candidate.pid, "Name"), ") is in state D",
            wait_point.empty() ? "" : ", waiting in ", wait_point);
    blocked.emplace(candidate.uid, BlockedProcess{candidate.pid, description});
  }
  return blocked;
}

}  // namespace watchdog::pods
