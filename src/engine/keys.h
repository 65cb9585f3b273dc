#pragma once

#include <vector>

#include "engine/policy.h"
#include "engine/reasons.h"

// The keys that belong to no single check. Each check declares its own, beside its code.
namespace watchdog::keys {

inline constexpr Key mode =
    text_key("Watchdog", "Mode", KeyKind::choice, "repair",
             "With observe, report what would be done and do nothing.", "repair observe");
inline constexpr Key reboot_budget{.section = "Watchdog",
                                   .name = "RebootBudget",
                                   .kind = KeyKind::budget,
                                   .number = 1,
                                   .window = 24h,
                                   .help = "How often the reboot action may run."};
inline constexpr Key reboot_sentinel =
    text_key("Watchdog", "RebootSentinel", KeyKind::path, "/var/run/reboot-required",
             "The file that the reboot-required action creates.");
inline constexpr Key proof_wait =
    duration_key("Watchdog", "ProofSec", 30s,
                 "How long an action gets to clear its finding before the next one runs.", 1s);
// containerd waits up to 5 minutes before it tries a failed deletion again.
inline constexpr Key outcome_wait = duration_key(
    "Watchdog", "OutcomeSec", 10min,
    "How long after a repair its pod may take to go, or its container to run, before the incident escalates.",
    1s);
inline constexpr Key backoff =
    duration_key("Watchdog", "BackoffSec", 10s,
                 "The wait before a unit is restarted again. It doubles with each use of the same budget.");
inline constexpr Key start_allowance =
    duration_key("Watchdog", "StartAllowanceSec", 5min,
                 "How long a starting daemon may take to give its first answer.", 1s);
inline constexpr Key term_grace = duration_key(
    "Watchdog", "TermGraceSec", 2s,
    "The time between TERM and KILL in a restart. Unless it is raised, a stopped process gets only 750 ms.");

struct CheckKeys {
  Key enabled, period, timeout, failure_threshold;
};
struct RuleKeys {
  Key mode, actions, allow_risky, disruptive_after, budget, escalate, escalate_after;
};
const CheckKeys& of(const CheckInfo& check);
const RuleKeys& of(const Reason& reason);

// The keys above, and those that every [Check] and [Rule] has.
std::vector<Key> common();

}  // namespace watchdog::keys
