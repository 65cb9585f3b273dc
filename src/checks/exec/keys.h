#pragma once

#include "engine/policy.h"

namespace watchdog::exec::keys {

inline constexpr Key container =
    text_key("Exec", "Container", KeyKind::words, "",
             "Globs for the container's name, or its id with at least 12 digits. Any one must match.");
inline constexpr Key pod = text_key("Exec", "Pod", KeyKind::words, "",
                                    "Globs for the pod's name or NAMESPACE/NAME. Any one must match.");
inline constexpr Key pod_namespace =
    text_key("Exec", "Namespace", KeyKind::words, "", "Globs for the pod's namespace. Any one must match.");
inline constexpr Key label = text_key("Exec", "Label", KeyKind::words, "",
                                      "KEY or KEY=GLOB, on the container or its pod. All must match.");
inline constexpr Key command =
    text_key("Exec", "Command", KeyKind::command, "", "The program and its arguments. No shell is involved.");
// These three are 0 while they are empty.
inline constexpr Key period =
    duration_key("Exec", "PeriodSec", 0s, "From one run to the next. Empty for that of [Check exec].", 1s);
inline constexpr Key timeout{.section = "Exec",
                             .name = "TimeoutSec",
                             .kind = KeyKind::duration,
                             .min = Duration(1ms).count(),
                             .max = Duration(1h).count(),
                             .help = "The command's deadline. Empty for that of [Check exec]."};
inline constexpr Key failure_threshold =
    number_key("Exec", "FailureThreshold", KeyKind::count, 0,
               "Failures in a row that make a finding. Empty for that of [Check exec].", 1);

inline constexpr Key concurrency = number_key("Check exec", "MaxConcurrent", KeyKind::count, 8,
                                              "How many commands the service runs at once.", 1);
inline constexpr Key common_cause =
    number_key("Rule ExecTimeout", "ManyContainers", KeyKind::count, 3,
               "From this many containers of one runtime, timeouts are one finding, which escalates.", 2);

inline constexpr Key error_count = number_key("Rule ExecErrorRate", "Errors", KeyKind::count, 10,
                                              "How many exec errors within WindowSec= raise the warning.", 1);
inline constexpr Key error_window =
    duration_key("Rule ExecErrorRate", "WindowSec", 10min, "How long an exec error counts.", 1s);
inline constexpr Key journal_period =
    duration_key("Rule ExecErrorRate", "PeriodSec", 1min, "How often the journal is read.", 1s);

inline constexpr Key leftover_count =
    number_key("Rule ExecLeftovers", "Execs", KeyKind::count, 10,
               "How many execs must have left the same command behind in one container.", 2);
inline constexpr Key leftover_span =
    duration_key("Rule ExecLeftovers", "AfterSec", 1min, "For how long they must have been piling up.", 1s);
inline constexpr Key leftover_period =
    duration_key("Rule ExecLeftovers", "PeriodSec", 1min, "How often the node's processes are counted.", 1s);

}  // namespace watchdog::exec::keys
