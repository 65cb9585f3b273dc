#pragma once

#include <array>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo list{.name = "list",
                                .period = 5s,
                                .timeout = 5s,
                                .failure_threshold = 3,
                                .summary = "Asks each runtime for its list of containers."};

}  // namespace watchdog::checks

namespace watchdog::reasons {

inline constexpr Reason RuntimeDown{
    "RuntimeDown",      checks::list,
    Severity::critical, "The socket is missing or refuses, for a streak, while the unit should run.",
    Condition::runtime, "restart",
    "dump restart"};
inline constexpr Reason RuntimeUnresponsive{
    "RuntimeUnresponsive", checks::list, Severity::critical, "The list gets no answer for too long.",
    Condition::runtime,    "restart",    "dump restart"};
inline constexpr Reason RuntimeSlow{"RuntimeSlow", checks::list, Severity::warning,
                                    "Answers come late, or most recent probes fail without a streak."};
inline constexpr Reason RuntimeCrashLooping{"RuntimeCrashLooping", checks::list, Severity::critical,
                                            "The daemon keeps exiting, and nobody asked it to.",
                                            Condition::runtime};
inline constexpr Reason CriUnavailable{"CriUnavailable", checks::list, Severity::critical,
                                       "The kubelet's socket answers, and serves no CRI.",
                                       Condition::runtime};
inline constexpr Reason ListTooLarge{"ListTooLarge", checks::list, Severity::critical,
                                     "The list is over the kubelet's 16 MiB; a warning as it gets near."};
inline constexpr Reason KnownBadVersion{"KnownBadVersion", checks::list, Severity::warning,
                                        "A runtime or runc has a version that is known to wedge."};

inline constexpr std::array of_list{RuntimeDown,    RuntimeUnresponsive, RuntimeSlow,    RuntimeCrashLooping,
                                    CriUnavailable, ListTooLarge,        KnownBadVersion};

}  // namespace watchdog::reasons
