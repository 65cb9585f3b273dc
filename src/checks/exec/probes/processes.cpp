#include "checks/exec/probes/processes.h"

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/text.h"
#include "host/proc.h"

namespace watchdog::exec {
namespace {

constexpr std::size_t max_left_behind = 64;
constexpr Duration reaping_wait = 100ms;

bool is_listed(ProcessId process) {
  const Result<ProcessStat> now = read_process_stat(process.pid);
  return now && now->id == process;
}

void wait_until_reaped(ProcessId process, Deadline deadline) {
  while (is_listed(process) && !deadline.passed()) std::this_thread::sleep_for(2ms);
}

// An orphan that leads no session may come from another exec, such as a hook that starts a daemon.
bool is_foreign(const ProcessStat& process, std::string_view variable) {
  // One that is blocked in the kernel may hold the lock that reading its environment needs.
  return !variable.empty() && process.session != process.id.pid && process.state != 'D' &&
         !read_environment_variable(process.id.pid, variable);
}

void record_leak(const std::vector<ProcessStat>& processes, std::string_view why, RunResult& result) {
  if (processes.empty()) return;
  if (result.leak.empty()) result.leak = cat("pid ", processes[0].id.pid, ' ', why);
  for (const ProcessStat& process : processes) {
    if (result.left_behind.size() < max_left_behind) result.left_behind.push_back(process.id);
  }
}

}  // namespace

ContainerProcesses::ContainerProcesses(std::string container, int init_pid)
    : container_(std::move(container)) {
  const std::vector<int> pids = list_pids();
  before_ = {pids.begin(), pids.end()};
  if (init_pid <= 1 || !is_inside(init_pid)) return;
  if (const Result<ProcessStat> init = read_process_stat(init_pid)) init_ = *init;
}

// Every runtime and cgroup driver names a container's cgroup after its id.
bool ContainerProcesses::is_inside(int pid) const {
  return !container_.empty() && contains(read_proc(pid, "cgroup"), container_);
}

std::vector<ProcessStat> ContainerProcesses::list_new() const {
  std::vector<ProcessStat> found;
  for (const int pid : list_pids()) {
    if (before_.contains(pid) || !is_inside(pid)) continue;
    const Result<ProcessStat> process = read_process_stat(pid);
    if (process && is_alive(process->id)) found.push_back(*process);
  }
  std::ranges::sort(found, std::greater(), [](const ProcessStat& process) {
    return std::pair(process.id.start_ticks, process.id.pid);
  });
  return found;
}

std::vector<ProcessStat> ContainerProcesses::members_of(int session) const {
  if (session <= 1 || before_.contains(session)) return {};
  std::vector<ProcessStat> members = list_new();
  std::erase_if(members, [session](const ProcessStat& process) { return process.session != session; });
  return members;
}

void ContainerProcesses::kill_session(int session, Deadline deadline, RunResult& result) const {
  std::vector<ProcessId> killed;
  // Children go first and get a moment to be reaped by their parents, since many an init reaps nothing.
  const Deadline gentle = deadline.at_most(3 * reaping_wait);
  std::vector<ProcessStat> members = members_of(session);
  while (!members.empty()) {
    for (const ProcessStat& member : members) {
      if (!send_signal(member.id, SIGKILL)) continue;
      if (std::find(killed.begin(), killed.end(), member.id) == killed.end()) killed.push_back(member.id);
      wait_until_reaped(member.id, gentle.at_most(reaping_wait));
    }
    std::this_thread::sleep_for(10ms);
    members = members_of(session);
    if (deadline.passed()) break;
  }
  record_leak(members, "outlives SIGKILL", result);
  result.killed += static_cast<int>(killed.size());
  result.zombies += static_cast<int>(std::count_if(killed.begin(), killed.end(), is_listed));
}

// An init's own children share its standard error, where an orphan brings the one that it had.
bool ContainerProcesses::is_adopted(const ProcessStat& process) const {
  const std::vector<int> parent_pids = read_namespace_pids(process.parent);
  if (parent_pids.size() < 2 || parent_pids.back() != 1) return false;
  return !is_inside(process.parent) || read_fd_link(process.id.pid, 2) != read_fd_link(process.parent, 2);
}

void ContainerProcesses::record_strays(StrayFilter filter, Deadline deadline, RunResult& result) const {
  std::vector<ProcessStat> strays = list_new();
  std::erase_if(strays, [&](const ProcessStat& process) {
    if (before_.contains(process.session)) return true;
    const bool from_runtime = process.session == process.id.pid && !is_inside(process.parent);
    if (filter.session_leaders && from_runtime) return false;
    return !is_adopted(process) || is_foreign(process, filter.variable);
  });
  // Some are about to end by themselves, or have just been killed by the runtime.
  const Deadline grace = deadline.at_most(1s);
  std::erase_if(strays, [&](const ProcessStat& process) { return wait_for_exit(process.id, grace); });
  record_leak(strays,
              "appeared with the command and is still there, in a session that we cannot tell to be ours",
              result);
}

}  // namespace watchdog::exec
