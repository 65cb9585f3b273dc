#pragma once

#include "checks/mounts/jobs.h"

namespace watchdog::mounts {

Result<ActionReply> unmount(const UnmountRequest& request);

}  // namespace watchdog::mounts
