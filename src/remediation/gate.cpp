#include "remediation/gate.h"

#include "base/text.h"
#include "engine/keys.h"
#include "remediation/outcome.h"
#include "remediation/requests.h"
#include "remediation/timeline.h"

namespace watchdog {
namespace {

constexpr Duration action_timeout = 15s;
constexpr int max_futile_attempts = 2;

std::optional<Job> own_job(const Step& step, const Incident& incident, const Policy& policy) {
  switch (step.action) {
    case Action::start:
      return make_job(StartUnitRequest{step.unit}, step.unit, action_timeout);
    case Action::notify:
      return Job{};  // The Notifier makes one job for all incidents.
    case Action::reboot_required:
      return make_job(SentinelRequest{policy.text(keys::reboot_sentinel), headline(incident.diagnosis)}, "",
                      action_timeout);
    case Action::reboot:
      return make_job(RebootRequest{}, "", action_timeout);
    default:
      return std::nullopt;
  }
}

GateDecision hold(std::string why, bool escalates) {
  return {GateDecision::Kind::hold, std::move(why), escalates};
}

GateDecision decide_by_budget(const PlannedAction& action, const State& state, const Context& context) {
  const bool disruptive = action.step.action == Action::reboot || !action.proposal.disruptive.empty();
  if (disruptive && state.lost_at && context.now < *state.lost_at + action.budget.limit.window) {
    return hold(
        cat("the saved state was lost, so its budget counts as spent for ", action.budget.limit.window),
        true);
  }
  const BudgetUse use = use_of(state, action.budget.name, action.budget.limit, context.now);
  if (use.refills_in) return hold(cat("its budget of ", use.limit, " in ", use.window, " is spent"), true);
  if (action.step.action != Action::restart || use.used == 0) return {};

  constexpr std::int64_t max_doublings = 4;
  const Duration backoff =
      context.policy.duration(keys::backoff) * (1 << std::min(use.used - 1, max_doublings));
  const bool early = context.now < state.spent.at(action.budget.name).back() + backoff;
  return {early ? GateDecision::Kind::wait : GateDecision::Kind::go};
}

}  // namespace

std::optional<PlannedAction> plan_action(const Step& step, const Finding& finding, const Incident& incident,
                                         const Policy& policy) {
  PlannedAction action{.step = step};
  if (std::optional<Job> job = own_job(step, incident, policy)) {
    action.proposal = {.action = step.action, .job = std::move(*job), .unit = step.unit};
  } else if (const ProposedAction* proposal = find_proposal(finding, step.action)) {
    action.proposal = *proposal;
  } else {
    return std::nullopt;
  }
  action.budget = budget_for(step.action, finding.reason, action.proposal.unit, policy);
  return action;
}

GateDecision decide(const PlannedAction& action, const Incident& incident, const Rule& rule,
                    const State& state, const Context& context, bool reserved) {
  const ProposedAction& proposal = action.proposal;
  if (!proposal.due) return {GateDecision::Kind::wait};
  if (!proposal.hold.empty()) return hold(proposal.hold, false);
  if (proposal.risky && !rule.allow_risky) {
    return {GateDecision::Kind::observe,
            cat("here it runs only if [Rule ", name_of(incident.diagnosis.reason), "] has AllowRisky=yes")};
  }
  // A daemon that is itself down has nothing to lose by another restart, which its budget bounds.
  const Condition condition = incident.diagnosis.reason.condition;
  const bool daemon_is_down = condition == Condition::runtime || condition == Condition::kubelet;
  if (info(proposal.action).needs_target && !daemon_is_down &&
      futile_attempts(proposal.action, incident, state, context.now) >= max_futile_attempts) {
    return {GateDecision::Kind::give_up, "it has been tried twice here, and did not help", true};
  }
  if (!proposal.disruptive.empty() && context.now < incident.opened_at + rule.disruptive_after) {
    const bool never = rule.disruptive_after >= forever;
    return hold(cat("it is disruptive (", proposal.disruptive, "), and DisruptiveAfterSec is ",
                    rule.disruptive_after),
                never);
  }
  if (!action.budget.name.empty() && !reserved) {
    if (GateDecision decision = decide_by_budget(action, state, context);
        decision.kind != GateDecision::Kind::go)
      return decision;
  }
  if (rule.observe) return {GateDecision::Kind::observe, "Mode=observe"};
  return {};
}

}  // namespace watchdog
