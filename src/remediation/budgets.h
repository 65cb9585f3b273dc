#pragma once

#include "engine/policy.h"
#include "engine/reporter.h"
#include "engine/state.h"

namespace watchdog {

// No more uses than this are remembered for one budget.
inline constexpr std::int64_t largest_budget = 1000;
// Each hand-over to systemd restarts us, so even unrelated incidents may not make a loop of it.
inline constexpr Budget notify_budget{5, 1h};

struct NamedBudget {
  std::string name;  // Empty for an action that is free.
  Budget limit;
};

NamedBudget budget_for(Action action, const Reason& reason, const std::string& unit, const Policy& policy);
Budget reboot_budget(const Policy& policy);

BudgetUse use_of(const State& state, const std::string& name, Budget budget, Time now);
void spend(State& state, const std::string& name, Time now);
// For a repair that was reserved and then never started.
void refund(State& state, const std::string& name);

}  // namespace watchdog
