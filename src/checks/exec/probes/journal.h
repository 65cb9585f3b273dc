#pragma once

#include "checks/exec/requests.h"
#include "host/deadline.h"

namespace watchdog::exec {

Result<JournalErrors> read_exec_errors(const JournalRequest& request, Deadline deadline);

}  // namespace watchdog::exec
