#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "engine/actions.h"
#include "engine/check.h"
#include "engine/state.h"

namespace watchdog {

struct Histogram {
  static constexpr std::array<Duration, 10> bounds{1ms, 5ms, 25ms, 100ms, 500ms, 1s, 2500ms, 5s, 30s, 120s};

  std::array<std::uint64_t, bounds.size() + 1> counts{};  // Not cumulative; the last has no bound.
  Duration sum{};
};

// By check and runtime, since the process started.
using Latencies = std::map<std::pair<CheckInfo, std::string>, Histogram>;

struct BudgetUse {
  std::string name;
  std::int64_t used = 0;
  std::int64_t limit = 0;
  Duration window{};
  std::optional<Duration> refills_in;  // Only while it is spent.
  std::optional<Duration> lost_for;    // After a loss of state, it counts as spent for what is disruptive.
};

struct Overview {
  const Report& report;
  const State& state;
  const Latencies& latencies;
  std::vector<BudgetUse> budgets;
  bool paused = false;
};

// Tells the outside what the service knows. It runs in every step, once the state has been loaded.
class Reporter {
 public:
  virtual ~Reporter() = default;
  virtual void advance(Context& context, const Overview& overview) = 0;
};

using Reporters = std::vector<std::unique_ptr<Reporter>>;

}  // namespace watchdog
