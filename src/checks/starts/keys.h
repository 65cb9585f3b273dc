#pragma once

#include "engine/policy.h"

namespace watchdog::starts {

inline constexpr Key failing_after_key = duration_key(
    "Rule PodsCannotStart", "AfterSec", 2min,
    "How long starts must fail with no success. Starts that hang get a sixtieth more for each waiting pod.",
    1s);
inline constexpr Key stuck_after_key =
    duration_key("Rule PodStuckCreating", "AfterSec", 5min, "How long one pod may wait to start.", 1s);

}  // namespace watchdog::starts
