#pragma once

#include "engine/repairs.h"
#include "host/deadline.h"

namespace watchdog {

Result<ActionReply> dump(const DumpRequest& request, Deadline deadline);
Result<ActionReply> restart(const RestartRequest& request, Deadline deadline);
Result<ActionReply> kill_process(const KillRequest& request, Deadline deadline);

// Keeps the exit codes of pods' containers that ended while containerd was frozen. Call it before the
// restart.
void save_exit_codes(const ContainerdFolders& containerd);

// A restart runs as a transient systemd service, so that it is finished whatever becomes of the watchdog.
// This is the program of that service. It is safe to run again after being killed at any point.
inline constexpr std::string_view restart_command = "internal-restart";
int run_restart_command(const std::vector<std::string>& arguments);

}  // namespace watchdog
