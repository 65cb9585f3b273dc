// Finds the processes that execs have left in containers. A runtime starts each exec in a session of its own,
// so these are in a session whose leader has ended. A workload's workers share the session of its first
// process or lead their own, and the leader of a long `kubectl exec` lives.
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "checks/exec/probes/runners.h"
#include "host/cgroup.h"
#include "host/proc.h"

namespace watchdog::exec {
namespace {

// A younger process may belong to a probe that is still running.
constexpr Duration min_age = 5s;
constexpr int max_depth = 16;

using Processes = std::map<int, std::optional<ProcessStat>>;

// Reads a process when it is first asked for. Null if it has gone.
const ProcessStat* find_in(Processes& processes, int pid) {
  const auto [entry, is_new] = processes.try_emplace(pid);
  if (is_new) {
    if (Result<ProcessStat> process = read_process_stat(pid)) entry->second = std::move(*process);
  }
  return entry->second ? &*entry->second : nullptr;
}

bool is_shim(const ProcessStat* process) {
  return process != nullptr && process->name.starts_with("containerd-shim");
}

// Reads one file for each session, and none for a kernel thread or a process that is alone in its own.
bool may_be_orphaned(int pid, Processes& all) {
  const int session = getsid(pid);
  if (session == 0 || session == pid) return false;
  const ProcessStat* leader = find_in(all, session);
  return leader == nullptr || leader->state == 'Z';
}

// The container in which an exec has left this process, if one has.
std::string left_in(const ProcessStat& process, Processes& all, const LeftoverRequest& request) {
  if (process.session <= 0 || age_of(process) < min_age) return "";
  const ProcessStat* leader = find_in(all, process.session);
  const bool orphaned = leader == nullptr || (leader->state == 'Z' && leader != &process);
  // cri-dockerd does not end even the command itself, and no runtime can end one in state D.
  if (!orphaned && (request.timing_out.empty() || !is_shim(find_in(all, leader->parent)))) return "";
  // On cgroup v1 a zombie is in no cgroup.
  std::string container = container_of_cgroup(read_proc(process.id.pid, "cgroup"));
  if (container.empty() && process.state == 'Z')
    container = container_of_cgroup(read_proc(process.parent, "cgroup"));
  if (orphaned) return container;
  if (!request.timing_out.contains(container)) return "";
  const std::vector<int> pids = read_namespace_pids(leader->id.pid);
  return !pids.empty() && pids.back() != 1 ? container : "";
}

Leftovers summarize(const std::vector<const ProcessStat*>& group, Processes& all, Time since) {
  std::map<int, Time> sessions;
  Leftovers found{.command = group.back()->name, .pid = group.back()->id.pid, .oldest = Time::max()};
  for (const ProcessStat* process : group) {
    const Time started{process->started};
    Time& first = sessions.try_emplace(process->session, started).first->second;
    first = std::min(first, started);
    ++found.processes;
    found.zombies += process->state == 'Z' ? 1 : 0;
  }
  for (const auto& [session, started] : sessions) {
    ++found.execs;
    found.added += started > since ? 1 : 0;
    found.oldest = std::min(found.oldest, started);
    found.newest = std::max(found.newest, started);
  }
  const ProcessStat* above = group.back();
  for (int depth = 0; depth < max_depth && above != nullptr && !is_shim(above); ++depth)
    above = find_in(all, above->parent);
  if (is_shim(above)) found.runc_cpu = above->reaped_cpu;
  return found;
}

}  // namespace

Result<LeftoverScan> find_leftovers(const LeftoverRequest& request, Deadline deadline) {
  std::vector<int> pids = list_pids();
  std::ranges::sort(pids);
  LeftoverScan scan{.processes = pids.size()};
  if (pids.size() < request.min_processes) return scan;
  scan.until = boot_time_now() - min_age;

  Processes all;
  std::map<std::pair<std::string, std::string>, std::vector<const ProcessStat*>> groups;
  for (const int pid : pids) {
    if (deadline.left() < 500ms) return Error{ErrorKind::local, "there was no time to look at every process"};
    if (request.timing_out.empty() && !may_be_orphaned(pid, all)) continue;
    const ProcessStat* process = find_in(all, pid);
    if (process == nullptr) continue;
    if (std::string container = left_in(*process, all, request); !container.empty())
      groups[{std::move(container), process->name}].push_back(process);
  }
  // Of a shell and the program that it waits for, the program says more.
  for (const auto& [key, group] : groups) {
    Leftovers found = summarize(group, all, request.since);
    Leftovers& most = scan.containers[key.first];
    if (std::tie(found.execs, found.newest, found.pid) > std::tie(most.execs, most.newest, most.pid))
      most = std::move(found);
  }
  return scan;
}

}  // namespace watchdog::exec
