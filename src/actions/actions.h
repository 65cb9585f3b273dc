#pragma once

#include "engine/repairs.h"
#include "host/deadline.h"

namespace watchdog {

struct StartUnitRequest;

Result<ActionReply> dump(const DumpRequest& request, Deadline deadline);
Result<ActionReply> restart(const RestartRequest& request, Deadline deadline);
// Starts the unit, and waits a few seconds to learn how it ends.
Result<ActionReply> run_unit(const StartUnitRequest& request, Deadline deadline);
Result<ActionReply> kill_process(const KillRequest& request, Deadline deadline);

}  // namespace watchdog
