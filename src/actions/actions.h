#pragma once

#include "core/repairs.h"
#include "host/deadline.h"

namespace watchdog {

Result<ActionReply> dump(const DumpRequest& request, Deadline deadline);
Result<ActionReply> restart(const RestartRequest& request, Deadline deadline);
Result<ActionReply> kill_process(const KillRequest& request, Deadline deadline);

}  // namespace watchdog
