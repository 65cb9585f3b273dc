#pragma once

#include "checks/list/unit.h"
#include "engine/check.h"

namespace watchdog {

// What the list check has seen of one runtime.
struct ListHistory {
  std::optional<UnitState> unit;
  std::string detail;  // Why it is not being judged: it is stopped, starting, or could not be probed.
  std::optional<Time> starting_since;
  std::size_t crashes = 0;  // Recent exits that nobody asked for.

  int streak = 0;
  Time first_miss;  // When that probe began.
  Error last_miss;
  std::optional<bool> ping_passes;  // During this streak.

  // The finding that a streak raised. It stands, through a restart too, until answers prove the recovery.
  std::optional<Finding> standing;
  int answers = 0;  // Since it was last raised.
  std::optional<Duration> latency;
  std::string slowness;
  std::int64_t list_bytes = 0;
  bool list_too_large = false;
};

// The finding for a streak that is long enough, or for a start that takes too long. It has no offers.
std::optional<Finding> diagnose_outage(const Context& context, const Runtime& runtime,
                                       const ListHistory& history);

// The runtime under this one, if that one's trouble explains a miss here.
const Runtime* troubled_dependency(const NodeView& node, const Runtime& runtime);

// `discovered_at` is when discovery last made a full scan.
void report_runtime(const Context& context, const Runtime& runtime, const ListHistory& history,
                    std::optional<Time> discovered_at, Report& report);

}  // namespace watchdog
