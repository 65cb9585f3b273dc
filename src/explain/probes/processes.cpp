// Finds the processes of one workload by their cgroups, which they cannot leave.
#include "checks/tasks/probes/processes.h"

#include <algorithm>

#include "base/path.h"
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

// A cgroup also reads as frozen while one above it is, and then a write to its own file does nothing.
std::vector<std::string> find_frozen_cgroups(const std::vector<std::string>& freezers) {
  std::vector<std::string> files;
  for (const std::string& freezer : freezers) {
    const bool v1 = freezer.ends_with("/freezer.state");
    for (std::string cgroup = folder_of(freezer); !cgroup.empty(); cgroup = folder_of(cgroup)) {
      if (read_number(cgroup + (v1 ? "/freezer.self_freezing" : "/cgroup.freeze")) == 1)
        files.push_back(cgroup + (v1 ? "/freezer.state" : "/cgroup.freeze"));
    }
  }
  return files;
}

Result<Processes> read_processes(const ProcessesProbe& request, Deadline deadline) {
  Processes processes;
  for (const ProcessId daemon : request.daemons) add_host_process(daemon, processes.on_host[daemon.pid]);
  for (const ProcessId call : request.calls) {
    for (const ProcessId helper : tasks::family_of(call))
      add_host_process(helper, processes.on_host[call.pid]);
  }
  for (const tasks::Task& task : request.tasks)
    processes.frozen_by[task.id] = find_frozen_cgroups(task.freezers);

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
