#pragma once

#include <string>

#include "checks/mounts/jobs.h"
#include "checks/mounts/pod_directory.h"
#include "engine/finding.h"

// What the findings about mounts have in common.
namespace watchdog::mounts {

// `volume "token" of default/web`
std::string describe(const KnownMount& known, const PodDirectory& pods);
// "pid 42 (tar, backup.service)"
std::string describe(const Occupant& occupant, const PodDirectory& pods);
// "pid 42 (tar, backup.service) has its working directory (cwd) in it"
std::string describe(const Holder& holder, const PodDirectory& pods);
// Whether it is PID 1, the kubelet, a runtime, or in the unit of one.
bool is_node_daemon(const Occupant& who, const NodeView& node);

// "the mount namespace of pid 42 (tar, backup.service)"
std::string describe(const ForeignNamespace& foreign, const PodDirectory& pods);

// A path as one word of a command that is safe to paste into a shell.
std::string shell_word(std::string_view path);

// What goes before a command that has to run in the mount namespace of `pid`. Pid 0 stands for the host.
std::string nsenter_prefix(int pid);

// Sets the finding's path and pod.
void locate(Finding& finding, const KnownMount& known, const PodDirectory& pods);

// Only a request that cannot touch data, on the host, runs without AllowRisky=yes.
ProposedAction offer_unmount(const UnmountRequest& request);

}  // namespace watchdog::mounts
