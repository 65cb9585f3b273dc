#pragma once

#include "engine/policy.h"

namespace watchdog::kubelet {

inline constexpr Key pleg_after_key =
    duration_key("Rule PlegStalled", "AfterSec", 60s, "How long the kubelet may go without a relist.", 5s);
inline constexpr Key kubelet_patience_key = duration_key(
    "Check kubelet", "PatienceSec", 2min,
    "How long a missed call stays open, and a kubelet that still answers pings is left alone.", 1s);
inline constexpr Key flap_count_key = number_key("Rule NodeFlapping", "Count", KeyKind::count, 3,
                                                 "How often the node must go NotReady within WindowSec.", 1);
inline constexpr Key flap_window_key =
    duration_key("Rule NodeFlapping", "WindowSec", 1h, "How far back NotReady transitions count.", 1s);
inline constexpr Key not_ready_after_key =
    duration_key("Rule NodeNotReady", "AfterSec", 2min,
                 "How long the node must have been NotReady with nothing to explain it.", 1s);

inline constexpr Key exit_count_key = number_key("Rule KubeletCrashLooping", "Exits", KeyKind::count, 3,
                                                 "How many exits that nobody asked for raise it.", 1);
inline constexpr Key exit_window_key =
    duration_key("Rule KubeletCrashLooping", "WindowSec", 5min, "The time within which they count.", 1s);

inline constexpr Key stale_after_key =
    duration_key("Rule KubeletDisconnected", "AfterSec", 60s,
                 "How old the Lease must be, at least its own duration. It is read about this often.", 1s);
inline constexpr Key confirm_key =
    duration_key("Rule KubeletDisconnected", "ConfirmSec", 30s,
                 "How long the API server must take every write of ours while the Lease stays stale.", 1s);
inline constexpr Key after_outage_key = duration_key(
    "Rule KubeletDisconnected", "AfterOutageSec", 5min,
    "The same, if the API server has been unreachable or has refused since the last renewal.", 1s);
inline constexpr Key max_delay_key =
    duration_key("Rule KubeletDisconnected", "RandomizedDelaySec", 30s,
                 "The repair waits for up to this long, so that nodes do not restart at the same moment.");

inline constexpr Key overdue_key{
    .section = "Rule KubeletCertificateExpired",
    .name = "WarnPercent",
    .kind = KeyKind::percent,
    .number = 90,
    .help = "The part of its lifetime after which it warns. The kubelet rotates it between 70 and 90%."};

}  // namespace watchdog::kubelet
