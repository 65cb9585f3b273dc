#pragma once

#include <array>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo resources{.name = "resources",
                                     .period = 30s,
                                     .timeout = 5s,
                                     .failure_threshold = 3,
                                     .needs = "list",
                                     .summary = "Measures what the daemons use and what they wait for."};

}  // namespace watchdog::checks

namespace watchdog::reasons {

inline constexpr Reason ReservationMissing{"ReservationMissing", checks::resources, Severity::warning,
                                           "Nothing is reserved, for kube or for system."};
inline constexpr Reason ReservationExceeded{
    "ReservationExceeded", checks::resources, Severity::warning,
    "The daemons have long used nearly all that is reserved for them, or more."};
inline constexpr Reason DaemonStarved{"DaemonStarved", checks::resources, Severity::critical,
                                      "A daemon waits for CPU, memory or I/O; a warning until a check fails.",
                                      Condition::reservation};
inline constexpr Reason DiskFull{"DiskFull", checks::resources, Severity::critical,
                                 "A daemon's disk is out of bytes or inodes; a warning as it gets near."};
inline constexpr Reason PidsLow{"PidsLow", checks::resources, Severity::critical,
                                "Process ids are used up; a warning as it gets near."};
inline constexpr Reason FdsLow{"FdsLow", checks::resources, Severity::critical,
                               "File descriptors are used up; a warning as it gets near."};
inline constexpr Reason InotifyLow{"InotifyLow", checks::resources, Severity::critical,
                                   "Inotify instances or watches are used up; a warning as it gets near."};

inline constexpr std::array of_resources{
    ReservationMissing, ReservationExceeded, DaemonStarved, DiskFull, PidsLow, FdsLow, InotifyLow};

}  // namespace watchdog::reasons
