#pragma once

#include <array>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo starts{
    .name = "starts",
    .period = 1min,
    .timeout = 10s,
    .failure_threshold = 2,
    .needs = "list tasks mounts pods kubelet network resources",
    .summary = "Finds pods and Docker containers that should start and do not, and whose fault that is."};

}  // namespace watchdog::checks

namespace watchdog::reasons {

inline constexpr Reason PodsCannotStart{
    "PodsCannotStart", checks::starts, Severity::critical,
    "Starts of pods or Docker containers fail or hang for a cause that is not their own, and none succeeds.",
    Condition::starts};

inline constexpr Reason PodStuckCreating{"PodStuckCreating", checks::starts, Severity::warning,
                                         "One pod has been waiting to start for a long time."};

inline constexpr std::array of_starts{PodsCannotStart, PodStuckCreating};

}  // namespace watchdog::reasons
