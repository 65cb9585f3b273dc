#pragma once

#include "checks/tasks/probes/command_lines.h"
#include "host/process.h"

// Telling a runtime's own processes from a container's, and the handlers of the jobs that read /proc.
namespace watchdog::tasks {

// Whether it runs as root, on the host's file system and in no container.
bool is_trusted(int pid);

// Whether it is a conmon that this CRI-O started. conmon runs `create`, and `exec` for a probe.
bool is_conmon_of(const ProcessStat& process, int crio);

// Whether it is on the host and still in the cgroup of the shim or daemon that started it. A container's
// process is moved out of that cgroup before any of its own code runs, also in a hostPID pod.
bool is_helper_of(int pid, int owner);

// Reads "cmdline" or "environ". Empty if the process holds its memory lock, which would block the reader.
Words read_words(const ProcessStat& process, std::string_view entry);

ProcessInfo inspect_process(const ProcessStat& process);
std::optional<OciCall> as_oci_call(const ProcessStat& process, int caller);
// Whether it has been sent SIGKILL or has called exit. The end of its main thread alone is neither.
bool is_exiting(int pid);
std::vector<ProcessStat> living_children(int pid);
// The process and those below it that are helpers too, parents first.
std::vector<ProcessId> family_of(ProcessId process);

// What dockerd may be waiting for while it holds a container's lock. Empty if nothing can be seen.
std::string docker_waits_for(int dockerd);
// The process at the other end of a Unix socket.
Result<ProcessStat> peer_of(int socket);

Result<ProcessScan> scan_processes(const ProcessScanRequest& request, Deadline deadline);
Result<ShimProbe::Reply> probe_shims(const ShimProbe& probe, Deadline deadline);
Result<ActionReply> kill_helpers(const KillHelpersRequest& request, Deadline deadline);

}  // namespace watchdog::tasks
