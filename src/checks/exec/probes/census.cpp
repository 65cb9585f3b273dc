#include "checks/exec/probes/census.h"

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/text.h"
#include "host/file.h"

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

bool is_namespace_init(int pid) {
  const std::string field = read_status_field(pid, "NSpid");
  const std::vector<std::string_view> pids = split(field);
  return pids.size() > 1 && pids.back() == "1";
}

std::string standard_error_of(int pid) {
  return read_link(proc_path(pid, "fd/2")).value_or("");
}

void leave(const std::vector<ProcessStat>& processes, std::string_view why, RunResult& result) {
  if (processes.empty()) return;
  if (result.leak.empty()) result.leak = cat("pid ", processes[0].id.pid, ' ', why);
  for (const ProcessStat& process : processes) {
    if (result.left_behind.size() < max_left_behind) result.left_behind.push_back(process.id);
  }
}

}  // namespace

Census::Census(std::string container, int init_pid) : container_(std::move(container)) {
  const std::vector<int> pids = list_pids();
  before_ = {pids.begin(), pids.end()};
  if (init_pid <= 1 || !holds(init_pid)) return;
  if (const Result<ProcessStat> init = read_process_stat(init_pid)) init_ = *init;
}

// Every runtime and cgroup driver names a container's cgroup after its id.
bool Census::holds(int pid) const {
  return !container_.empty() && contains(read_file(proc_path(pid, "cgroup")).value_or(""), container_);
}

std::vector<ProcessStat> Census::newcomers() const {
  std::vector<ProcessStat> found;
  for (const int pid : list_pids()) {
    if (before_.contains(pid) || !holds(pid)) continue;
    const Result<ProcessStat> process = read_process_stat(pid);
    if (process && is_alive(process->id)) found.push_back(*process);
  }
  std::sort(found.begin(), found.end(), [](const ProcessStat& a, const ProcessStat& b) {
    return std::pair(a.id.start_ticks, a.id.pid) > std::pair(b.id.start_ticks, b.id.pid);
  });
  return found;
}

std::vector<ProcessStat> Census::members_of(int session) const {
  if (session <= 1 || before_.contains(session)) return {};
  std::vector<ProcessStat> members = newcomers();
  std::erase_if(members, [session](const ProcessStat& process) { return process.session != session; });
  return members;
}

void Census::end_session(int session, Deadline deadline, RunResult& result) const {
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
  leave(members, "outlives SIGKILL", result);
  result.killed += static_cast<int>(killed.size());
  result.zombies += static_cast<int>(std::count_if(killed.begin(), killed.end(), is_listed));
}

// An init's own children share its standard error, where an orphan brings the one that it had.
bool Census::is_adopted(const ProcessStat& process) const {
  if (!is_namespace_init(process.parent)) return false;
  return !holds(process.parent) || standard_error_of(process.id.pid) != standard_error_of(process.parent);
}

void Census::note_strays(const std::set<int>& other_sessions, bool leaders, Deadline deadline,
                         RunResult& result) const {
  std::vector<ProcessStat> strays = newcomers();
  std::erase_if(strays, [&](const ProcessStat& process) {
    if (before_.contains(process.session) || other_sessions.contains(process.session)) return true;
    const bool from_runtime = process.session == process.id.pid && !holds(process.parent);
    return !(leaders && from_runtime) && !is_adopted(process);
  });
  // Some are about to end by themselves, or have just been killed by the runtime.
  const Deadline patience = deadline.at_most(1s);
  std::erase_if(strays, [&](const ProcessStat& process) { return wait_for_exit(process.id, patience); });
  leave(strays, "appeared with the command and is still there, in a session that we cannot tell to be ours",
        result);
}

bool writes_to_pipe(int pid) {
  return read_link(proc_path(pid, "fd/1")).value_or("").starts_with("pipe:") ||
         standard_error_of(pid).starts_with("pipe:");
}

}  // namespace watchdog::exec
