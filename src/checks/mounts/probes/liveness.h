#pragma once

#include "checks/mounts/jobs.h"

namespace watchdog::mounts {

// Returns after about `request.timeout` at the latest, whatever the mounts do.
Result<MountProbe::Reply> probe_mounts(const MountProbe& request);

}  // namespace watchdog::mounts
