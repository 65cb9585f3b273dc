#pragma once

#include "checks/tasks/probes/command_lines.h"
#include "checks/tasks/processes.h"
#include "host/process.h"

// Telling a runtime's own processes from a container's, describing them, and killing them.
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

Culprit examine(const ProcessStat& process);
std::optional<OciCall> as_oci_call(const ProcessStat& process, int caller);
std::vector<ProcessStat> living_children(int pid);

Result<ActionReply> kill_helpers(const KillHelpersRequest& request, Deadline deadline);
Result<ActionReply> kill_leaked_shim(const KillLeakedShimRequest& request, Deadline deadline);

}  // namespace watchdog::tasks
