#pragma once

#include <span>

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
  bool observing = false;  // Observe mode counts its uses apart from the real ones.
};

NamedBudget budget_for(Action action, const Reason& reason, const std::string& unit, const Policy& policy);
Budget reboot_budget(const Policy& policy);

BudgetUse use_of(const State& state, const NamedBudget& budget, Time now);
// Oldest first.
std::span<const Time> uses_of(const State& state, const NamedBudget& budget);
void spend(State& state, const NamedBudget& budget, Time now);
// For a repair that was reserved and then never started.
void refund(State& state, const std::string& name);

}  // namespace watchdog
