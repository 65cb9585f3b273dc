#include "checks/mounts/probes/scanner.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>

#include "base/text.h"
#include "checks/mounts/probes/occupants.h"
#include "checks/mounts/probes/tables.h"
#include "host/file.h"
#include "host/process.h"

namespace watchdog::mounts {
namespace {

constexpr Duration setup_time = 20s;

// Before Linux 3.18, and on RHEL 7 unless fs.may_detach_mounts is set, rmdir does not detach other copies.
bool copies_block_removal() {
  if (const auto setting = read_file("/proc/sys/fs/may_detach_mounts")) return trim(*setting) == "0";
  const std::string release = read_file("/proc/sys/kernel/osrelease").value_or("");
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

}  // namespace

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
      const std::uint64_t id = read_namespace(pid).value_or(0);
      process = {id, id != 0 && id == process.mount_namespace};
    }
    processes.emplace(pid, process);
  }
  processes_ = std::move(processes);
}

// One entrance for each: the one that served before, or else its lowest pid, or else its pin.
std::map<std::uint64_t, Entrance> NamespaceScanner::find_namespaces() {
  // The kernel reuses a namespace's number, so what is known of one lasts only as long as its entrance.
  std::erase_if(namespaces_, [this](const auto& entry) {
    const Entrance& entrance = entry.second.foreign.entrance;
    if (entrance.pid == 0) return std::ranges::count(pinned_, entrance) == 0;
    const auto process = processes_.find(entrance.pid);
    return process == processes_.end() || process->second.mount_namespace != entrance.id;
  });
  std::map<std::uint64_t, Entrance> found;
  for (const auto& [id, known] : namespaces_) found.emplace(id, known.foreign.entrance);
  for (const auto& [pid, process] : processes_) {
    found.try_emplace(process.mount_namespace, Entrance{process.mount_namespace, pid});
  }
  for (const Entrance& entrance : pinned_) found.emplace(entrance.id, entrance);
  found.erase(0);
  return found;
}

bool NamespaceScanner::needs_reading(const Namespace& known) const {
  return !known.settled || !known.foreign.remote.empty() ||
         std::ranges::any_of(known.foreign.copies,
                             [this](const auto& copy) { return !host_->still_has(copy); });
}

Result<NamespaceScanner::Namespace> NamespaceScanner::read_foreign(const Entrance& entrance) const {
  const Result<ProcessStat> stat = entrance.pid != 0 ? read_process_stat(entrance.pid) : ProcessStat{};
  if (!stat) return stat.error();
  const Result<MountTable> table = read_table(entrance);
  if (!table) return table.error();
  Namespace known{host_->examine(*table, entrance.pid != 0 ? read_occupant(entrance.pid) : Occupant{}),
                  age_of(*stat) >= setup_time};
  known.foreign.entrance = entrance;
  return known;
}

Result<Survey> NamespaceScanner::survey(const SurveyRequest& request, Deadline deadline) {
  const std::lock_guard lock(mutex_);
  const Deadline reading = deadline.at_most(deadline.left() * 2 / 3);
  const Result<std::uint64_t> host_namespace = read_namespace(init_pid);
  if (!host_namespace) return host_namespace.error();
  if (request.folders != folders_ || boot_time_now() - rescanned_ >= request.rescan) {
    rescanned_ = boot_time_now();
    processes_.clear();
    namespaces_.clear();
  }

  // In this order, so that the host's table is no older than the copies that those namespaces started with.
  track_processes();
  if (const Result<Done> refreshed = refresh_host(request.folders); !refreshed) return refreshed.error();
  std::map<std::uint64_t, Entrance> found = find_namespaces();
  const std::size_t count = found.size();
  found.erase(*host_namespace);
  // A daemon with a namespace of its own has mounts that the host never had.
  std::set<std::uint64_t> of_daemons{read_namespace(request.folders.kubelet_pid).value_or(0)};
  for (const int pid : request.folders.runtime_pids) of_daemons.insert(read_namespace(pid).value_or(0));
  for (const std::uint64_t id : of_daemons) found.erase(id);
  // With every daemon down, nothing tells their namespace from one that has leaked all the pods' mounts.
  const bool daemons_down = !request.folders.runtime_pids.empty() && *of_daemons.rbegin() == 0;

  Survey survey = host_survey_;
  survey.namespaces = count;
  for (const auto& [id, entrance] : found) {
    if (const auto known = namespaces_.find(id);
        known != namespaces_.end() && !needs_reading(known->second)) {
      continue;
    }
    if (reading.passed()) {
      ++survey.unread;
    } else if (Result<Namespace> fresh = read_foreign(entrance)) {
      namespaces_[id] = std::move(*fresh);
    } else if (could_not_probe(fresh.error())) {
      return fresh.error();
    } else {
      namespaces_.erase(id);
      processes_.erase(entrance.pid);
    }
  }

  // And again, or a mount that was made meanwhile, and propagated, would look like a leak.
  if (const Result<Done> refreshed = refresh_host(request.folders); !refreshed) return refreshed.error();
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

}  // namespace watchdog::mounts
