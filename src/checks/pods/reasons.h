#pragma once

#include <array>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo pods{.name = "pods",
                                .period = 5s,
                                .timeout = 5s,
                                .failure_threshold = 3,
                                .needs = "list tasks mounts kubelet",
                                .summary = "Finds pods that are stuck Terminating, and why."};

}  // namespace watchdog::checks

namespace watchdog::reasons {

inline constexpr Reason PodStuckTerminating{
    "PodStuckTerminating", checks::pods, Severity::critical,
    "A pod is still there after its grace period; a warning while it only waits, as for a pull or a "
    "finalizer.",
    Condition::pods};

inline constexpr std::array of_pods{PodStuckTerminating};

}  // namespace watchdog::reasons
