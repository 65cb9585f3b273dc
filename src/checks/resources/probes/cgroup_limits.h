#pragma once

#include "checks/resources/probes/cgroups.h"
#include "host/cgroup.h"

namespace watchdog::resources {
inline constexpr auto pod_uid_of = pod_of_cgroup;
inline constexpr auto container_id_of = container_of_cgroup;
}  // namespace watchdog::resources
