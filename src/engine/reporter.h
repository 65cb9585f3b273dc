#pragma once

#include "engine/check.h"
#include "engine/counters.h"
#include "engine/state.h"

namespace watchdog {

struct Overview {
  const Report& report;
  const State& state;
  const Counters& counters;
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
