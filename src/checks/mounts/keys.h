#pragma once

#include "engine/policy.h"

namespace watchdog::mounts::keys {

inline constexpr Key recheck = duration_key(
    "Check mounts", "RecheckSec", 5s,
    "How soon a deleted pod's mounts are probed, and how soon a suspicion is checked again.", 1s);
inline constexpr Key rescan =
    duration_key("Check mounts", "RescanSec", 15min,
                 "How often the table of a mount namespace that gave no cause for it is read again.", 1s);
inline constexpr Key busy_wait = duration_key("Rule MountBusy", "WaitSec", 1min,
                                              "How long a holder gets to leave a mount that may hold data, "
                                              "and how long it must be idle before a repair.");
inline constexpr Key hung_wait = duration_key(
    "Rule MountHung", "WaitSec", 30s, "How long a slow file system gets to answer before it is hung.");
inline constexpr Key max_mounts = number_key("Rule MountTableGrowing", "MaxMounts", KeyKind::count, 5000,
                                             "The most mounts that one namespace should have.", 1);
inline constexpr Key max_stack = number_key("Rule MountTableGrowing", "MaxStacked", KeyKind::count, 30,
                                            "The most mounts that one path should have.", 1);
inline constexpr Key max_growth =
    number_key("Rule MountTableGrowing", "MaxGrowth", KeyKind::count, 500,
               "The most mounts unrelated to pods that the host should gain within WindowSec.", 1);
inline constexpr Key growth_window =
    duration_key("Rule MountTableGrowing", "WindowSec", 24h, "The time over which growth is measured.", 1s);

}  // namespace watchdog::mounts::keys
