#include <algorithm>

#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "host/proc.h"

namespace watchdog {
namespace {

// Parts of the names of kernel functions in which a thread waits for something outside its process, and is
// not in state D.
constexpr std::string_view outside_waits =
    "fuse request_wait_answer nfs rpc_wait ceph lock_inode_wait setlk flock";

}  // namespace

Result<list::Activity> read_activity(const list::ActivityProbe& probe, Deadline deadline) {
  const int pid = probe.process.pid;
  const Result<ProcessStat> process = read_process_stat(pid);
  if (!process) return process.error();
  if (process->id != probe.process) return Error{ErrorKind::not_found, cat("pid ", pid, " has ended")};
  const std::string io = read_proc(pid, "io");
  list::Activity activity{.cpu = process->cpu,
                          .disk_bytes = number_after(io, "read_bytes:").value_or(0) +
                                        number_after(io, "write_bytes:").value_or(0)};
  for (const int thread : list_threads(pid)) {
    if (deadline.passed())
      return Error{ErrorKind::timeout, cat("pid ", pid, " has too many threads to read")};
    const char state = parse_process_stat(read_proc(pid, thread, "stat")).value_or({}).state;
    const std::string function = read_proc(pid, thread, "wchan");
    const auto waits_in = [&function](std::string_view part) { return contains(function, part); };
    activity.blocked |= state == 'D' || state == 't' || std::ranges::any_of(split(outside_waits), waits_in);
    activity.queued += Duration(number_at(read_proc(pid, thread, "schedstat"), 1).value_or(0) / 1000);
  }
  return activity;
}

}  // namespace watchdog
