#pragma once

#include <array>
#include <string_view>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo tasks{.name = "tasks",
                                 .period = 55s,
                                 .timeout = 5s,
                                 .failure_threshold = 3,
                                 .needs = "list pods",
                                 .summary = "Reaches every shim, and times runc and CNI plugins."};

// With a daemon's name after it, the subject of the one finding for most of that daemon's shims.
inline constexpr std::string_view common_cause_prefix = "tasks/";

}  // namespace watchdog::checks

namespace watchdog::reasons {

inline constexpr Reason ShimUnresponsive{
    "ShimUnresponsive", checks::tasks, Severity::critical, "A shim misses a streak.",
    Condition::none,    "kill",        "dump kill"};
inline constexpr Reason OciRuntimeHung{
    "OciRuntimeHung", checks::tasks, Severity::critical, "A shim's own runc or crun does not return.",
    Condition::none,  "kill",        "dump kill"};
inline constexpr Reason ContainerFrozen{"ContainerFrozen", checks::tasks, Severity::warning,
                                        "A container's cgroup is frozen, and the runtime does not know it."};
inline constexpr Reason GhostContainer{
    "GhostContainer",   checks::tasks,
    Severity::critical, "A listed container has no status, or is listed as running with no process.",
    Condition::none,    "remove restart",
    "remove restart"};
inline constexpr Reason ContainerStuckTerminating{
    "ContainerStuckTerminating", checks::tasks, Severity::warning,
    "Docker cannot remove a container; critical if the container outlives SIGKILL."};
inline constexpr Reason LeakedShim{"LeakedShim",
                                   checks::tasks,
                                   Severity::warning,
                                   "A shim of this daemon has long had no container.",
                                   Condition::none,
                                   "kill",
                                   "kill"};
inline constexpr Reason CniHung{"CniHung",          checks::tasks,
                                Severity::critical, "A CNI plugin that the runtime started does not return.",
                                Condition::none,    "kill",
                                "dump kill"};

inline constexpr std::array of_tasks{ShimUnresponsive,         OciRuntimeHung, ContainerFrozen,
                                     GhostContainer,           LeakedShim,     CniHung,
                                     ContainerStuckTerminating};

}  // namespace watchdog::reasons
