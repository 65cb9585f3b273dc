#pragma once

#include <array>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo mounts{.name = "mounts",
                                  .period = 30s,
                                  .timeout = 5s,
                                  .failure_threshold = 2,
                                  .needs = "list pods",
                                  .summary = "Finds busy, leaked and hung mounts."};

}  // namespace watchdog::checks

namespace watchdog::reasons {

inline constexpr Reason MountBusy{
    "MountBusy",     checks::mounts, Severity::critical, "A deleted pod's mount cannot be unmounted.",
    Condition::none, "unmount kill", "unmount"};
inline constexpr Reason MountHung{
    "MountHung", checks::mounts, Severity::critical, "A mount does not answer.", Condition::none, "unmount"};
inline constexpr Reason MountLeaked{
    "MountLeaked",     checks::mounts,
    Severity::warning, "A deleted pod's mount lives on in another mount namespace.",
    Condition::none,   "unmount"};
inline constexpr Reason HostRootMount{
    "HostRootMount", checks::mounts, Severity::warning,
    "A container mounts / or a daemon's folder without propagation, and so can leak mounts."};
inline constexpr Reason MountTableGrowing{"MountTableGrowing", checks::mounts, Severity::warning,
                                          "A mount table grows without bound."};

inline constexpr std::array of_mounts{MountBusy, MountHung, MountLeaked, HostRootMount, MountTableGrowing};

}  // namespace watchdog::reasons
