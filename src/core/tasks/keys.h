#pragma once

#include "core/key.h"

namespace watchdog::tasks {

inline constexpr Key common_cause_share{
    .section = "Check tasks",
    .name = "CommonCausePercent",
    .kind = KeyKind::percent,
    .number = 50,
    .max = 99,
    .help = "When more than this share of shims is stuck, and at least two, none of them is killed."};
inline constexpr Key deletion_wait =
    duration_key("Rule ShimUnresponsive", "AfterDeletionSec", 30s,
                 "How long past its pod's deletionTimestamp a shim may be killed without being disruptive.");
inline constexpr Key oci_call_limit = duration_key("Rule OciRuntimeHung", "AfterSec", 2min,
                                                   "The age at which a call of runc or crun is hung.", 1s);
inline constexpr Key cni_limit =
    duration_key("Rule CniHung", "AfterSec", 60s, "The age at which a CNI plugin is hung.", 1s);
inline constexpr Key cni_kill_age =
    duration_key("Rule CniHung", "KillAfterSec", 5min,
                 "The age at which a hung plugin of a pod that is not deleted is killed.");
inline constexpr Key leak_limit =
    duration_key("Rule LeakedShim", "AfterSec", 5min, "How long a shim may have no container.", 1s);
inline constexpr Key status_silence_limit =
    duration_key("Rule GhostContainer", "SilentAfterSec", 2min,
                 "How long the status of a listed container may go unanswered.", 1s);

}  // namespace watchdog::tasks
