#pragma once

#include "checks/mounts/jobs.h"
#include "host/deadline.h"

namespace watchdog::mounts {

Result<std::vector<BusyMount>> find_holders(const HolderSearch& request, Deadline deadline);

}  // namespace watchdog::mounts
