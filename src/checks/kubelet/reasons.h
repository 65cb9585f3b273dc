#pragma once

#include <array>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo kubelet{.name = "kubelet",
                                   .period = 10s,
                                   .timeout = 5s,
                                   .failure_threshold = 3,
                                   .needs = "list tasks pods",
                                   .summary = "Watches the kubelet's health, its PLEG and the node."};

}  // namespace watchdog::checks

namespace watchdog::reasons {

inline constexpr Reason PlegStalled{"PlegStalled", checks::kubelet, Severity::critical,
                                    "The kubelet has not relisted its containers for too long."};
inline constexpr Reason KubeletUnresponsive{
    "KubeletUnresponsive", checks::kubelet,
    Severity::critical,    "The kubelet's /healthz misses a streak, and the runtime is well.",
    Condition::kubelet,    "restart",
    "dump restart"};
inline constexpr Reason NodeFlapping{"NodeFlapping", checks::kubelet, Severity::warning,
                                     "The node keeps going NotReady."};

inline constexpr std::array of_kubelet{PlegStalled, KubeletUnresponsive, NodeFlapping};

}  // namespace watchdog::reasons
