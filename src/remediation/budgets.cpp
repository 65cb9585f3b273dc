#include "remediation/budgets.h"

#include <algorithm>

#include "base/text.h"
#include "engine/keys.h"

namespace watchdog {

constexpr std::int64_t max_side_restarts = 3;

NamedBudget budget_for(Action action, const Reason& reason, const std::string& unit, const Policy& policy) {
  const Rule rule = policy.rule(reason);
  NamedBudget budget{.limit = rule.budget, .observing = rule.observe};
  if (action == Action::reboot) {
    budget.name = name_of(action);
    budget.limit = reboot_budget(policy);
  } else if (action == Action::restart && reason.repairs != "restart") {
    // A restart for one container's sake must not use up what a frozen daemon will need.
    budget.name = cat("restart/", reason.name);
    budget.limit.count = std::min(budget.limit.count, max_side_restarts);
  } else if (action == Action::restart || action == Action::start) {
    budget.name = cat(name_of(action), "/", unit);
  } else if (info(action).needs_target) {
    budget.name = cat("repair/", reason.name);
  }
  return budget;
}

Budget reboot_budget(const Policy& policy) {
  const Setting setting = policy.get(keys::reboot_budget);
  return {std::min(setting.number, largest_budget), setting.window};
}

std::span<const Time> uses_of(const State& state, const NamedBudget& budget) {
  const BudgetUses& uses = budget.observing ? state.spent_observing : state.spent;
  const auto found = uses.find(budget.name);
  return found == uses.end() ? std::span<const Time>{} : found->second;
}

BudgetUse use_of(const State& state, const NamedBudget& budget, Time now) {
  const auto [count, window] = budget.limit;
  BudgetUse use{.name = budget.name, .limit = count, .window = window};
  if (count == 0) use.refills_in = forever;
  if (state.lost_at && now < *state.lost_at + window) use.lost_for = *state.lost_at + window - now;
  const std::span<const Time> times = uses_of(state, budget);
  use.used = times.end() - std::upper_bound(times.begin(), times.end(), now - window);
  if (count > 0 && use.used >= count) use.refills_in = *(times.end() - count) + window - now;
  return use;
}

void spend(State& state, const NamedBudget& budget, Time now) {
  if (budget.name.empty()) return;
  std::vector<Time>& times = (budget.observing ? state.spent_observing : state.spent)[budget.name];
  times.push_back(times.empty() ? now : std::max(now, times.back()));
  if (std::ssize(times) > largest_budget) times.erase(times.begin());
}

void refund(State& state, const std::string& name) {
  const auto uses = state.spent.find(name);
  if (uses != state.spent.end() && !uses->second.empty()) uses->second.pop_back();
}

}  // namespace watchdog
