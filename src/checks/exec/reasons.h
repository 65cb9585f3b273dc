#pragma once

#include <array>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo exec{.name = "exec",
                                .period = 30s,
                                .timeout = 5s,
                                .failure_threshold = 3,
                                .needs = "list tasks",
                                .summary = "Runs the policy's exec checks, and counts others' exec errors."};

}  // namespace watchdog::checks

namespace watchdog::reasons {

inline constexpr Reason ExecTimeout{"ExecTimeout",      checks::exec,
                                    Severity::critical, "An exec check misses its deadline, for a streak.",
                                    Condition::none,    "restart"};
inline constexpr Reason ExecFailed{"ExecFailed", checks::exec, Severity::warning,
                                   "An exec check exits with an error, or cannot start."};
inline constexpr Reason ExecErrorRate{"ExecErrorRate", checks::exec, Severity::warning,
                                      "The kubelet or the runtime logs many failed execs."};
inline constexpr Reason ExecLeftovers{"ExecLeftovers", checks::exec, Severity::warning,
                                      "Processes or zombies from timed-out execs pile up in a container."};

inline constexpr std::array of_exec{ExecTimeout, ExecFailed, ExecErrorRate, ExecLeftovers};

}  // namespace watchdog::reasons
