#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "engine/process_id.h"

// A drill's daemon is stopped and continued by a transient systemd service, and never by the command. So it
// cannot be frozen unless its thaw is already in systemd's hands.
namespace watchdog {

// Returns once the daemon is stopped. It is continued after `limit`, or as soon as this process is gone.
Result<Done> freeze_for_drill(const std::string& unit, ProcessId daemon, Duration limit);
// Continues the daemon now, if it is still there, and waits for the transient service to end.
void end_freeze(ProcessId daemon);
bool is_frozen(ProcessId daemon);

// The program of that service. It is safe to run again after being killed at any point.
inline constexpr std::string_view freeze_command = "internal-freeze";
int run_freeze_command(const std::vector<std::string>& arguments);

}  // namespace watchdog
