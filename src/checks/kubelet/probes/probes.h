#pragma once

#include "checks/kubelet/pleg.h"
#include "host/deadline.h"

namespace watchdog::kubelet {

Result<Duration> probe_relist(const RelistProbe& request, Deadline deadline);

}  // namespace watchdog::kubelet
