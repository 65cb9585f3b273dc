#pragma once

#include <span>

#include "engine/check.h"
#include "remediation/budgets.h"

namespace watchdog {

// One step of a rule, made concrete for one finding.
struct PlannedAction {
  Step step;
  ProposedAction proposal;
  NamedBudget budget;
  std::string description;  // Such as "restart docker.service" or "kill pid 42".
  Reason reason;
  int pid = 0;  // The finding's.
};

// A critical reason that is only a warning so far, such as a pod held by a finalizer, sets off nothing.
bool calls_for_incident(const Finding& finding, const Policy& policy);
// Why all repairs are held; empty if they are not.
std::string why_paused(const State& state, const NodeView& node, Time now);

// Empty if the finding gives this step nothing to act on.
std::optional<PlannedAction> plan_action(const Step& step, const Finding& finding, const Incident& incident,
                                         const Policy& policy);

// What an approval is for: the step, all that its job acts on, and the kinds of harm that it may do.
std::string scope_of(const PlannedAction& action);
// An approval that was not used in this time lapses.
inline constexpr Duration approval_lasts = 5min;

// Whether a step that runs only once for an incident has had its turn.
bool has_run(const Incident& incident, const Step& step, bool escalation, bool observing);

struct GateDecision {
  enum class Kind {
    go,
    wait,     // It is too early, which is not recorded.
    hold,     // Later steps wait too.
    give_up,  // It is recorded as held, and the next step may run.
    risky,    // It is recorded as observed, and the next step may run.
  };

  Kind kind = Kind::go;
  std::string why;
  std::string remedy;
  bool escalates = false;   // The hold will not end soon by itself.
  bool approvable = false;  // Only the policy stands against it, so an operator may allow it.
  bool approved = false;    // It goes ahead on the incident's approval.
  Duration backoff{};       // What is left of it, for a restart that waits.

  bool withholds() const { return kind != Kind::go && kind != Kind::wait; }
  bool lets_next_step_run() const { return kind == Kind::give_up || kind == Kind::risky; }
};

// Applies the safety rules, in the same way in both modes. With `reserved`, the action's budget has been
// spent on it already.
GateDecision decide(const PlannedAction& action, const Incident& incident, const State& state,
                    const Policy& policy, Time now, bool reserved = false);

struct NextStep {
  PlannedAction action;
  GateDecision decision;
};

// The step at which a run through `steps` would stop, to act or to hold, once all of them are due. If each
// is passed over, it is the first that an operator could allow. Saving evidence does not count.
std::optional<NextStep> find_next_step(std::span<const Step> steps, const Finding& finding,
                                       const Incident& incident, const State& state, const Policy& policy,
                                       Time now);

}  // namespace watchdog
