#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "base/text.h"
#include "checks/mounts/probes/handlers.h"
#include "checks/mounts/probes/namespaces.h"
#include "host/fd.h"
#include "host/handlers.h"
#include "host/proc.h"

namespace watchdog::mounts {
namespace {

constexpr Duration setup_time = 20s;

// Before Linux 3.18, and on RHEL 7 unless fs.may_detach_mounts is set, rmdir does not detach other copies.
bool copies_block_removal() {
  if (const auto setting = read_file("/proc/sys/fs/may_detach_mounts")) return trim(*setting) == "0";
  const std::string release = read_or_empty("/proc/sys/kernel/osrelease");
  const std::vector<std::string_view> parts = split(release, ".-");
  if (parts.size() < 2) return false;
  return std::pair(parse_integer(parts[0]).value_or(0), parse_integer(parts[1]).value_or(0)) <
         std::pair<std::int64_t, std::int64_t>(3, 18);
}

// The kernel flags an open mountinfo once for any number of changes since the last poll.
bool has_changed(const Fd& mountinfo) {
  pollfd watched{.fd = mountinfo.get(), .events = POLLPRI};
  return !mountinfo || poll(&watched, 1, 0) != 0;
}

// Surveys every mount namespace, and remembers enough to read only what is new or has changed. It keeps no
// descriptor of any namespace but the host's, as that would keep the namespace's mounts alive.
class NamespaceScanner {
 public:
  Result<Survey> survey(const SurveyRequest& request, Deadline deadline);

 private:
  struct Process {
    std::uint64_t mount_namespace = 0;
    bool settled = false;  // It was in the same one twice. A process that moves does so as it starts.
  };
  struct Namespace {
    ForeignNamespace foreign;
    bool settled = false;  // It was read after its container had been set up.
  };

  Result<Done> refresh_host(const Folders& folders);
  void track_processes();
  std::map<std::uint64_t, NamespaceRef> find_namespaces();
  bool needs_reading(const Namespace& known) const;
  Result<Namespace> read_foreign(const NamespaceRef& ref) const;

  std::mutex mutex_;
  Fd host_changes_;
  int host_pid_ = 0;
  Folders folders_;
  std::optional<HostMounts> host_;
  Survey host_survey_;
  std::vector<NamespaceRef> pinned_;
  Time rescanned_;
  std::map<int, Process> processes_;
  std::map<std::uint64_t, Namespace> namespaces_;
};

Result<Done> NamespaceScanner::refresh_host(const Folders& folders) {
  const int pid = find_host_pid(folders);
  if (!has_changed(host_changes_) && host_ && folders == folders_ && pid == host_pid_) return Done{};
  if (!host_changes_ || pid != host_pid_)
    host_changes_ = Fd(open(proc_path(pid, "mountinfo").c_str(), O_RDONLY | O_CLOEXEC));
  host_pid_ = pid;
  host_.reset();
  Result<HostMounts> host = read_host_mounts(folders);
  if (!host) return host.error();
  host_survey_ = host->survey();
  host_survey_.copies_block_removal = copies_block_removal();
  pinned_ = host->pinned_namespaces();
  host_ = std::move(*host);
  folders_ = folders;
  return Done{};
}

void NamespaceScanner::track_processes() {
  std::map<int, Process> processes;
  for (const int pid : list_pids()) {
    const auto before = processes_.find(pid);
    Process process = before == processes_.end() ? Process{} : before->second;
    if (!process.settled) {
      const std::uint64_t id = namespace_of(pid);
      process = {id, id != 0 && id == process.mount_namespace};
    }
    processes.emplace(pid, process);
  }
  processes_ = std::move(processes);
}

// One reference for each: the one that served before, or else its lowest pid, or else its pin.
std::map<std::uint64_t, NamespaceRef> NamespaceScanner::find_namespaces() {
  // The kernel reuses a namespace's number, so what is known of one lasts only as long as its reference.
  std::erase_if(namespaces_, [this](const auto& entry) {
    const NamespaceRef& ref = entry.second.foreign.ref;
    if (ref.pid == 0) return std::ranges::count(pinned_, ref) == 0;
    const auto process = processes_.find(ref.pid);
    return process == processes_.end() || process->second.mount_namespace != ref.id;
  });
  std::map<std::uint64_t, NamespaceRef> found;
  for (const auto& [id, known] : namespaces_) found.emplace(id, known.foreign.ref);
  for (const auto& [pid, process] : processes_) {
    found.try_emplace(process.mount_namespace, NamespaceRef{process.mount_namespace, pid});
  }
  for (const NamespaceRef& ref : pinned_) found.emplace(ref.id, ref);
  found.erase(0);
  return found;
}

bool NamespaceScanner::needs_reading(const Namespace& known) const {
  return !known.settled || !known.foreign.remote.empty() ||
         std::ranges::any_of(known.foreign.copies,
                             [this](const auto& copy) { return !host_->still_has(copy); });
}

Result<NamespaceScanner::Namespace> NamespaceScanner::read_foreign(const NamespaceRef& ref) const {
  const Result<ProcessStat> stat = ref.pid != 0 ? read_process_stat(ref.pid) : ProcessStat{};
  if (!stat) return stat.error();
  const Result<MountTable> table = read_table(ref);
  if (!table) return table.error();
  Namespace known{host_->examine(*table, ref.pid != 0 ? read_occupant(ref.pid) : Occupant{}),
                  age_of(*stat) >= setup_time};
  known.foreign.ref = ref;
  return known;
}

Result<Survey> NamespaceScanner::survey(const SurveyRequest& request, Deadline deadline) {
  const std::lock_guard lock(mutex_);
  const Deadline reading = deadline.at_most(deadline.left() * 2 / 3);
  // Without the right to read others' namespaces, the node would seem to have none.
  if (const auto link = read_link(proc_path(init_pid, "ns/mnt")); !link) return link.error();
  if (request.folders != folders_ || boot_time_now() - rescanned_ >= request.rescan) {
    rescanned_ = boot_time_now();
    processes_.clear();
    namespaces_.clear();
  }

  // In this order, so that the host's table is no older than the copies that those namespaces started with.
  track_processes();
  if (const Result<Done> refreshed = refresh_host(request.folders); !refreshed) return refreshed.error();
  std::map<std::uint64_t, NamespaceRef> found = find_namespaces();
  const std::size_t count = found.size();
  found.erase(namespace_of(init_pid));
  // A daemon with a namespace of its own has mounts that the host never had.
  std::set<std::uint64_t> of_daemons{namespace_of(request.folders.kubelet_pid)};
  for (const int pid : request.folders.runtime_pids) of_daemons.insert(namespace_of(pid));
  for (const std::uint64_t id : of_daemons) found.erase(id);
  // With every daemon down, nothing tells their namespace from one that has leaked all the pods' mounts.
  const bool daemons_down = !request.folders.runtime_pids.empty() && *of_daemons.rbegin() == 0;

  Survey survey = host_survey_;
  survey.namespaces = count;
  for (const auto& [id, ref] : found) {
    if (const auto known = namespaces_.find(id);
        known != namespaces_.end() && !needs_reading(known->second)) {
      continue;
    }
    if (reading.passed()) {
      ++survey.unread;
    } else if (Result<Namespace> fresh = read_foreign(ref)) {
      namespaces_[id] = std::move(*fresh);
    } else if (could_not_probe(fresh.error())) {
      return fresh.error();
    } else {
      namespaces_.erase(id);
      processes_.erase(ref.pid);
    }
  }

  // And again, or a mount that was made meanwhile, and propagated, would look like a leak.
  if (std::ranges::any_of(namespaces_,
                          [](const auto& entry) { return !entry.second.foreign.copies.empty(); })) {
    if (const Result<Done> refreshed = refresh_host(request.folders); !refreshed) return refreshed.error();
  }
  for (auto& [id, known] : namespaces_) {
    ForeignNamespace foreign = known.foreign;
    std::erase_if(foreign.copies,
                  [&](const KnownMount& copy) { return daemons_down || host_->still_has(copy); });
    // An oversized table is read until it has shrunk.
    if (is_oversized(foreign.size, request.limits)) known.settled = false;
    if (is_notable(foreign, request.limits)) survey.foreign_namespaces.push_back(std::move(foreign));
  }
  return survey;
}

}  // namespace
}  // namespace watchdog::mounts

namespace watchdog {

void add_mounts_handlers(Handlers& handlers) {
  using namespace mounts;
  handlers.add<SurveyRequest>(
      [scanner = std::make_shared<NamespaceScanner>()](const SurveyRequest& request, Deadline deadline) {
        return scanner->survey(request, deadline);
      });
  handlers.add<HolderSearch>(find_holders);
  handlers.add<MountProbe>(probe_mounts);
  handlers.add<UnmountRequest>(unmount);
}

}  // namespace watchdog
