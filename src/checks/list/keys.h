#pragma once

#include "engine/policy.h"

namespace watchdog::keys {

inline constexpr Key runtime_endpoint = text_key("Runtime", "Endpoint", KeyKind::text, "",
                                                 "Its socket, as a unix:// URL or a path. Found if empty.");
inline constexpr Key runtime_unit =
    text_key("Runtime", "Unit", KeyKind::text, "", "The systemd service that owns it. Found if empty.");
inline constexpr Key runtime_kind =
    text_key("Runtime", "Kind", KeyKind::choice, "auto", "What it is. With auto, the section's name tells.",
             "auto containerd docker crio cri-dockerd");
inline constexpr Key runtime_enabled =
    number_key("Runtime", "Enabled", KeyKind::flag, 1, "With no, it is neither probed nor repaired.");

inline constexpr Key max_list_wait = duration_key(
    "Check list", "PatienceSec", 2min,
    "How long one list stays open, and how long a daemon that still answers its cheapest call may take.", 1s);
inline constexpr Key max_silence = duration_key(
    "Check list", "SilenceSec", 11s,
    "How long a daemon may answer neither a list nor its cheapest call. At its default, it does "
    "not apply once PeriodSec, TimeoutSec or FailureThreshold allows a longer streak than the default.",
    3s);
inline constexpr Key max_standstill =
    duration_key("Check list", "DeadlockSec", 41s,
                 "How long a daemon that answers its cheapest call may answer no list, if it does no work. "
                 "At its default, it does not apply once PatienceSec has been raised.",
                 3s);
inline constexpr Key success_threshold =
    number_key("Check list", "SuccessThreshold", KeyKind::count, 2, "How many answers prove a recovery.", 1);
inline constexpr Key slow_window = number_key(
    "Rule RuntimeSlow", "Probes", KeyKind::count, 6,
    "How many recent probes count. Most of them failing raises it; all of them passing clears it.", 2);
inline constexpr Key crash_count = number_key("Rule RuntimeCrashLooping", "Exits", KeyKind::count, 3,
                                              "How many exits that nobody asked for raise it.", 1);
inline constexpr Key crash_window =
    duration_key("Rule RuntimeCrashLooping", "WindowSec", 5min, "The time within which they count.", 1s);
inline constexpr Key list_warning_size =
    number_key("Rule ListTooLarge", "WarnBytes", KeyKind::bytes, std::int64_t{12} << 20,
               "The size from which it warns.", 1);

}  // namespace watchdog::keys
