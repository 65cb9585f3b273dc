#pragma once

#include "engine/policy.h"

namespace watchdog::tasks {

inline constexpr Key common_cause_share{
    .section = "Check tasks",
    .name = "CommonCausePercent",
    .kind = KeyKind::percent,
    .number = 50,
    .max = 99,
    .help = "When more than this share of shims is stuck, and at least two, none of them is killed."};
inline constexpr Key max_wait = duration_key(
    "Check tasks", "MaxWaitSec", 10min,
    "How long the wait for an OCI hook, a mount or a checkpoint is only a warning. It is never cut short.");
inline constexpr Key deletion_wait =
    duration_key("Rule ShimUnresponsive", "AfterDeletionSec", 30s,
                 "How long a shim must be silent after its deleted pod's grace period, before it is killed.");
inline constexpr Key oci_call_limit = duration_key("Rule OciRuntimeHung", "AfterSec", 2min,
                                                   "The age at which a call of runc or crun is hung.", 1s);
inline constexpr Key oci_start_limit = duration_key(
    "Rule OciRuntimeHung", "StartAfterSec", 5min,
    "The same for create and start. It grows with a runtimeRequestTimeout of over 2 minutes.", 1s);
inline constexpr Key cni_limit =
    duration_key("Rule CniHung", "AfterSec", 60s, "The age at which a CNI plugin is reported as slow.", 1s);
inline constexpr Key cni_cancel_age = duration_key(
    "Rule CniHung", "CancelAfterSec", 95s,
    "The age at which an ADD for a deleted pod is killed, unless DEL has been slow on this node.");
inline constexpr Key cni_kill_age = duration_key(
    "Rule CniHung", "KillAfterSec", 5min,
    "The age at which any other call is killed. It grows with a runtimeRequestTimeout of over 2 minutes.");
inline constexpr Key leak_limit =
    duration_key("Rule LeakedShim", "AfterSec", 5min, "How long a shim may have no container.", 1s);
inline constexpr Key status_silence_limit =
    duration_key("Rule GhostContainer", "SilentAfterSec", 2min,
                 "How long the status of a listed container may go unanswered.", 1s);
inline constexpr Key ending_limit =
    duration_key("Rule ContainerStuckTerminating", "AfterSec", 30s,
                 "How long a Docker container may take to be removed, or to end after SIGKILL.", 1s);

}  // namespace watchdog::tasks
