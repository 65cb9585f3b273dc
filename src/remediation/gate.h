#pragma once

#include "engine/check.h"
#include "remediation/budgets.h"

namespace watchdog {

// One step of a rule, made concrete for one finding.
struct PlannedAction {
  Step step;
  ProposedAction proposal;
  NamedBudget budget;
};

// Empty if the finding gives this step nothing to act on.
std::optional<PlannedAction> plan_action(const Step& step, const Finding& finding, const Incident& incident,
                                         const Policy& policy);

struct GateDecision {
  enum class Kind {
    go,
    wait,     // It is too early, which is not recorded.
    hold,     // Later steps wait too.
    give_up,  // It is recorded as held, and the next step may run.
    observe,
  };

  Kind kind = Kind::go;
  std::string why;
  bool escalates = false;  // The hold will not end soon by itself.
};

// Applies the safety rules. With `reserved`, the action's budget has been spent on it already.
GateDecision decide(const PlannedAction& action, const Incident& incident, const Rule& rule,
                    const State& state, const Context& context, bool reserved);

}  // namespace watchdog
