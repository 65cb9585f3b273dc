#pragma once

#include <array>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo network{
    .name = "network",
    .period = 10s,
    .timeout = 5s,
    .failure_threshold = 2,
    .needs = "list",
    .summary = "Follows NetworkReady in the status of the kubelet's runtime, and probes while it is false."};

}  // namespace watchdog::checks

namespace watchdog::reasons {

inline constexpr Reason NetworkNotReady{
    .name = "NetworkNotReady",
    .check = checks::network,
    .raised_when = "The runtime's pod network is not ready; a warning if it has never been in this boot.",
    .repairs = "restart",
    .default_actions = "restart"};

inline constexpr std::array of_network{NetworkNotReady};

}  // namespace watchdog::reasons
