// Finds the node's shims, their tasks, and the running calls of OCI runtimes and CNI plugins.
#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <tuple>

#include "base/path.h"
#include "base/text.h"
#include "checks/tasks/probes/bundles.h"
#include "checks/tasks/probes/processes.h"
#include "host/proc.h"

namespace watchdog::tasks {
namespace {

// Until then a process may still be on its way from fork to exec.
constexpr Duration settling_time = 10s;
constexpr std::string_view task_folder = "/io.containerd.runtime.v2.task/";

std::unique_ptr<Shim> as_shim(const ProcessStat& process) {
  if (!process.name.starts_with("containerd-shim") || !is_trusted(process.id.pid)) return nullptr;
  std::optional<Shim> shim = parse_shim(read_words(process, "cmdline"));
  std::string folder = read_proc_link(process.id.pid, "cwd");
  if (!shim || folder.empty()) return nullptr;
  shim->process = process.id;
  shim->bundle = std::move(folder);
  if (shim->id.empty()) shim->id = base_name(shim->bundle);
  return std::make_unique<Shim>(std::move(*shim));
}

// A bundle is STATE/io.containerd.KIND/NAMESPACE/ID. A sandbox's shim keeps its own under another KIND.
std::set<std::string> folders_of(const Shim& shim, const std::vector<std::string>& state_dirs) {
  const std::string kind = folder_of(folder_of(shim.bundle));
  if (base_name(kind).starts_with("io.containerd.")) {
    return {folder_of(shim.bundle), cat(folder_of(kind), task_folder, shim.containerd_namespace)};
  }
  std::set<std::string> folders;
  for (const std::string& state : state_dirs)
    folders.insert(cat(state, task_folder, shim.containerd_namespace));
  return folders;
}

Shim* find_owner(std::vector<Shim>& shims, const std::string& bundle) {
  for (Shim& shim : shims) {
    // A bundle of the same name may have been made since, for another shim.
    if (shim.bundle == bundle && read_link(proc_path(shim.process.pid, "cwd")).value_or("") == bundle)
      return &shim;
  }
  return nullptr;
}

// The daemon waits for the end of a plugin's output, whichever process holds that open.
bool writes_to(int pid, int daemon) {
  const std::set<std::string> outputs{read_fd_link(pid, 1), read_fd_link(pid, 2)};
  return std::ranges::any_of(list_fds(daemon), [&](int fd) {
    const std::string target = read_fd_link(daemon, fd);
    const bool inherited = fd == 1 || fd == 2;
    return !inherited && target.starts_with("pipe:") && outputs.contains(target);
  });
}

std::optional<CniCall> as_cni_call(const ProcessStat& process, int daemon) {
  std::optional<CniCall> call =
      parse_cni_call(read_words(process, "cmdline"), read_words(process, "environ"));
  if (!call) return call;
  call->orphan = process.parent != daemon;
  if (call->orphan && !writes_to(process.id.pid, daemon)) return std::nullopt;
  call->process = inspect_process(process);
  call->caller = daemon;
  return call;
}

// Remembers what cannot change, so on a quiet node a scan costs little more than listing /proc and the
// folders of bundles.
class ProcessScanner {
 public:
  Result<ProcessScan> scan(const ProcessScanRequest& probe, Deadline deadline);

 private:
  // A pid or a name that is used again gets another inode, so the inode says whether an entry is still valid.
  struct KnownProcess {
    std::uint64_t inode = 0;
    int parent = 0;
    Duration started{};
    std::unique_ptr<Shim> shim;
    bool conmon = false;
  };
  struct KnownBundle {
    std::uint64_t inode = 0;
    Bundle bundle;
    std::vector<std::string> freezers;
  };
  using Folder = std::map<std::string, KnownBundle>;

  Result<std::vector<ProcessStat>> read_new_processes(int crio);
  void find_helpers(const std::vector<ProcessStat>& fresh, int crio, ProcessScan& result);
  Result<Done> find_tasks(const ProcessScanRequest& probe, std::vector<Shim>& shims, Deadline deadline);
  Result<Folder> read_folder(const std::string& path, Deadline deadline);
  int parent_of(int pid) const;
  const Shim* shim_with(int pid) const;

  std::vector<ProcessId> daemons_;
  std::map<int, KnownProcess> processes_;
  std::map<std::string, Folder> folders_;
};

Result<ProcessScan> ProcessScanner::scan(const ProcessScanRequest& probe, Deadline deadline) {
  if (const Result<std::string> root = read_link("/proc/1/root"); !root) return root.error();
  if (probe.daemons != daemons_) processes_.clear();
  daemons_ = probe.daemons;

  const Result<std::vector<ProcessStat>> fresh = read_new_processes(probe.crio);
  if (!fresh) return fresh.error();
  ProcessScan result;
  find_helpers(*fresh, probe.crio, result);
  const Duration now = boot_time_now().time_since_epoch();
  for (const auto& [pid, known] : processes_) {
    if (!known.shim) continue;
    result.shims.push_back(*known.shim);
    result.shims.back().age = now - known.started;
  }
  if (const Result<Done> found = find_tasks(probe, result.shims, deadline); !found) return found.error();
  return result;
}

Result<std::vector<ProcessStat>> ProcessScanner::read_new_processes(int crio) {
  const auto entries = list_entries("/proc");
  if (!entries) return entries.error();
  std::map<int, KnownProcess> present;
  std::vector<ProcessStat> fresh;
  for (const auto& [name, inode, is_folder] : *entries) {
    const int pid = static_cast<int>(parse_integer(name).value_or(0));
    if (pid <= 1) continue;
    if (const auto known = processes_.find(pid); known != processes_.end() && known->second.inode == inode) {
      present.insert(processes_.extract(known));
      continue;
    }
    const Result<ProcessStat> stat = read_process_stat(pid);
    if (!stat && stat.failed_with(ErrorKind::local)) return stat.error();
    if (!stat || (stat->state == 'Z' && stat->threads <= 1)) continue;
    // It stays without an inode, and so is read again next time, until it is known for good.
    present[pid] = {.parent = stat->parent,
                    .started = stat->started,
                    .shim = as_shim(*stat),
                    .conmon = is_conmon_of(*stat, crio)};
    if (present[pid].shim) {
      present[pid].inode = inode;
    } else {
      if (age_of(*stat) > settling_time && !stat->name.starts_with("containerd-shim"))
        present[pid].inode = inode;
      fresh.push_back(*stat);
    }
  }
  processes_ = std::move(present);
  return fresh;
}

void ProcessScanner::find_helpers(const std::vector<ProcessStat>& fresh, int crio, ProcessScan& result) {
  std::map<int, int> daemon_by_session;
  for (const ProcessId daemon : daemons_) {
    const Result<ProcessStat> stat = read_process_stat(daemon.pid);
    if (stat && stat->id == daemon && stat->session > 0) daemon_by_session[stat->session] = daemon.pid;
  }
  for (const ProcessStat& process : fresh) {
    const int pid = process.id.pid;
    const auto parent = processes_.find(process.parent);
    const bool under_conmon = parent != processes_.end() && parent->second.conmon;
    const bool under_shim = under_conmon || shim_with(process.parent) != nullptr;
    const bool under_daemon = std::ranges::count(daemons_, process.parent, &ProcessId::pid) > 0;
    const auto session = daemon_by_session.find(process.session);
    if (!under_shim && !under_daemon && session == daemon_by_session.end()) continue;
    const int owner = under_shim || under_daemon ? process.parent : session->second;
    if (pid == owner || processes_[pid].conmon || !is_helper_of(pid, owner)) continue;
    processes_[pid].inode = 0;

    if (std::optional<OciCall> call =
            owner == process.parent ? as_oci_call(process, under_conmon ? crio : owner) : std::nullopt) {
      if (!call->may_last) result.oci_calls.push_back(std::move(*call));
    } else if (under_daemon || process.parent == 1) {
      if (std::optional<CniCall> plugin = as_cni_call(process, owner))
        result.cni_calls.push_back(std::move(*plugin));
    }
  }
}

Result<ProcessScanner::Folder> ProcessScanner::read_folder(const std::string& path, Deadline deadline) {
  const auto entries = list_entries(path);
  if (entries.failed_with(ErrorKind::not_found)) return Folder{};
  if (!entries) return entries.error();
  Folder& before = folders_[path];
  Folder folder;
  std::vector<std::string> unread;
  for (const auto& [id, inode, is_folder] : *entries) {
    if (id.starts_with('.')) continue;
    if (const auto known = before.find(id); known != before.end() && known->second.inode == inode) {
      folder.insert(before.extract(known));
    } else {
      folder[id].inode = inode;
      unread.push_back(id);
    }
  }
  std::vector<Bundle> bundles = read_bundles(path, unread, deadline);
  for (std::size_t index = 0; index < unread.size(); ++index) {
    KnownBundle& entry = folder[unread[index]];
    entry.bundle = std::move(bundles[index]);
    const int pid = entry.bundle.init_pid;
    if (entry.bundle.socket.empty() || shim_with(parent_of(pid)) == nullptr) {
      entry.inode = 0;
    } else {
      entry.freezers = freezer_files(read_proc(pid, "cgroup"));
    }
  }
  return folder;
}

// A shim serves every bundle that has its address. It is known by its own bundle, or else by its children.
Result<Done> ProcessScanner::find_tasks(const ProcessScanRequest& probe, std::vector<Shim>& shims,
                                        Deadline deadline) {
  std::map<std::string, Folder> folders;
  for (const Shim& shim : shims) {
    for (const std::string& path : folders_of(shim, probe.state_dirs)) {
      if (folders.contains(path)) continue;
      Result<Folder> folder = read_folder(path, deadline);
      if (!folder) return folder.error();
      folders[path] = std::move(*folder);
    }
  }
  folders_ = std::move(folders);

  std::map<int, Shim*> by_pid;
  for (Shim& shim : shims) by_pid[shim.process.pid] = &shim;
  std::map<std::string, Shim*> by_socket;
  std::vector<std::tuple<const std::string*, const KnownBundle*, Shim*>> bundles;
  for (const auto& [path, folder] : folders_) {
    for (const auto& [id, known] : folder) {
      const auto parent = by_pid.find(parent_of(known.bundle.init_pid));
      Shim* shim = parent != by_pid.end() ? parent->second : find_owner(shims, cat(path, '/', id));
      if (shim != nullptr && !known.bundle.socket.empty()) by_socket[known.bundle.socket] = shim;
      bundles.emplace_back(&id, &known, shim);
    }
  }
  for (auto [id, known, shim] : bundles) {
    const Bundle& bundle = known->bundle;
    if (shim == nullptr && by_socket.contains(bundle.socket)) shim = by_socket[bundle.socket];
    if (shim == nullptr) continue;
    shim->tasks.push_back({*id, processes_.contains(bundle.init_pid), known->freezers, bundle.init_pid});
    learn_from(bundle, *shim);
  }
  return Done{};
}

int ProcessScanner::parent_of(int pid) const {
  const auto known = processes_.find(pid);
  return known == processes_.end() ? 0 : known->second.parent;
}

const Shim* ProcessScanner::shim_with(int pid) const {
  const auto known = processes_.find(pid);
  return known == processes_.end() ? nullptr : known->second.shim.get();
}

}  // namespace

Result<ProcessScan> scan_processes(const ProcessScanRequest& request, Deadline deadline) {
  static std::mutex mutex;
  static ProcessScanner scanner;
  const std::lock_guard lock(mutex);
  return scanner.scan(request, deadline);
}

}  // namespace watchdog::tasks
