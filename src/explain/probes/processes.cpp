// Finds the processes of one workload by their cgroups, which they cannot leave.
#include "checks/tasks/probes/processes.h"

#include <algorithm>

#include "explain/probes/probes.h"
#include "host/cgroup.h"
#include "host/proc.h"

namespace watchdog::explanation {
namespace {

constexpr std::size_t max_members = 20;

void add_host_process(ProcessId process, std::vector<tasks::ProcessInfo>& found) {
  const Result<ProcessStat> stat = read_process_stat(process.pid);
  if (stat && stat->id == process) found.push_back(tasks::inspect_process(*stat));
}

}  // namespace

Result<Processes> read_processes(const ProcessesProbe& request, Deadline deadline) {
  Processes processes;
  for (const ProcessId daemon : request.daemons) add_host_process(daemon, processes.on_host[daemon.pid]);
  for (const ProcessId call : request.calls) {
    for (const ProcessId helper : tasks::family_of(call))
      add_host_process(helper, processes.on_host[call.pid]);
  }

  std::vector<std::pair<ProcessStat, std::string>> members;
  for (const int pid : list_pids()) {
    if (deadline.passed()) return Error{ErrorKind::timeout, "there was no time to look at every process"};
    const std::string cgroup = read_proc(pid, "cgroup");
    const std::string container = container_of_cgroup(cgroup);
    const bool in_pod = !request.pod_uid.empty() && pod_of_cgroup(cgroup) == request.pod_uid;
    if (!in_pod && !request.ids.contains(container)) continue;
    if (const Result<ProcessStat> stat = read_process_stat(pid)) members.emplace_back(*stat, container);
  }
  std::ranges::stable_sort(members, {}, [](const auto& member) {
    return std::pair(std::string_view("DTt").find(member.first.state), member.first.started);
  });
  processes.member_count = members.size();
  members.resize(std::min(members.size(), max_members));
  processes.members.reserve(members.size());
  for (const auto& [stat, container] : members)
    processes.members.push_back({tasks::inspect_process(stat), container});
  return processes;
}

}  // namespace watchdog::explanation
