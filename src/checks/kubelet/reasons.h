#pragma once

#include <array>

#include "engine/reasons.h"

namespace watchdog::checks {

inline constexpr CheckInfo kubelet{
    .name = "kubelet",
    .period = 10s,
    .timeout = 5s,
    .failure_threshold = 3,
    .needs = "list tasks pods network",
    .summary = "Watches the kubelet: its unit, health, PLEG, Lease and certificate."};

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
inline constexpr Reason KubeletDown{
    .name = "KubeletDown",
    .check = checks::kubelet,
    .raised_when = "The kubelet's unit has failed; a warning if it was stopped on purpose.",
    .condition = Condition::kubelet,
    .repairs = "restart",
    .default_actions = "restart"};
inline constexpr Reason KubeletCrashLooping{"KubeletCrashLooping", checks::kubelet, Severity::critical,
                                            "The kubelet keeps exiting, and nobody asked it to.",
                                            Condition::kubelet};
inline constexpr Reason KubeletDisconnected{
    .name = "KubeletDisconnected",
    .check = checks::kubelet,
    .raised_when = "The kubelet does not renew its Lease, while the API server takes our writes.",
    .repairs = "restart",
    .default_actions = "dump restart"};
inline constexpr Reason KubeletCertificateExpired{
    "KubeletCertificateExpired", checks::kubelet, Severity::critical,
    "The kubelet's client certificate has expired; a warning once its rotation is overdue."};
inline constexpr Reason NodeNotReady{"NodeNotReady", checks::kubelet, Severity::critical,
                                     "The node is not Ready, and no other finding explains it."};

inline constexpr std::array of_kubelet{PlegStalled,         KubeletUnresponsive, KubeletDown,
                                       KubeletCrashLooping, KubeletDisconnected, KubeletCertificateExpired,
                                       NodeNotReady,        NodeFlapping};

}  // namespace watchdog::reasons
