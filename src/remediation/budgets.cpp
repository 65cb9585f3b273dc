#include "remediation/budgets.h"

#include <algorithm>

#include "base/text.h"
#include "engine/keys.h"

namespace watchdog {

constexpr std::int64_t max_side_restarts = 3;

NamedBudget budget_for(Action action, const Reason& reason, const std::string& unit, const Policy& policy) {
  if (action == Action::reboot) return {std::string(name_of(action)), reboot_budget(policy)};
  const Setting setting = policy.get(keys::of(reason).budget);
  const Budget budget{setting.number, setting.window};
  // A restart for one container's sake must not use up what a frozen daemon will need.
  if (action == Action::restart && reason.repairs != "restart")
    return {cat("restart/", reason.name), {std::min(budget.count, max_side_restarts), budget.window}};
  if (action == Action::restart || action == Action::start) return {cat(name_of(action), "/", unit), budget};
  return info(action).needs_target ? NamedBudget{cat("repair/", reason.name), budget} : NamedBudget{};
}

Budget reboot_budget(const Policy& policy) {
  const Setting setting = policy.get(keys::reboot_budget);
  return {std::min(setting.number, largest_budget), setting.window};
}

BudgetUse use_of(const State& state, const std::string& name, Budget budget, Time now) {
  BudgetUse use{.name = name, .limit = budget.count, .window = budget.window};
  if (budget.count == 0) use.refills_in = forever;
  if (state.lost_at && now < *state.lost_at + budget.window)
    use.lost_for = *state.lost_at + budget.window - now;
  const auto found = state.spent.find(name);
  if (found == state.spent.end()) return use;
  const std::vector<Time>& times = found->second;
  use.used = times.end() - std::upper_bound(times.begin(), times.end(), now - budget.window);
  if (budget.count > 0 && use.used >= budget.count) {
    use.refills_in = *(times.end() - budget.count) + budget.window - now;
  }
  return use;
}

void spend(State& state, const std::string& name, Time now) {
  std::vector<Time>& times = state.spent[name];
  times.push_back(times.empty() ? now : std::max(now, times.back()));
  if (std::ssize(times) > largest_budget) times.erase(times.begin());
}

void refund(State& state, const std::string& name) {
  std::vector<Time>& times = state.spent[name];
  if (!times.empty()) times.pop_back();
}

}  // namespace watchdog
