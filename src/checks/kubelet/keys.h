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

}  // namespace watchdog::kubelet
