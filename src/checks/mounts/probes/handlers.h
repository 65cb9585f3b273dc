#pragma once

#include "checks/mounts/jobs.h"
#include "host/deadline.h"

namespace watchdog::mounts {

Result<std::vector<BusyMount>> find_holders(const HolderSearch& request, Deadline deadline);
// Returns after about `request.timeout` at the latest, whatever the mounts do.
Result<MountProbe::Reply> probe_mounts(const MountProbe& request, Deadline deadline);
Result<ActionReply> unmount(const UnmountRequest& request, Deadline deadline);

}  // namespace watchdog::mounts
