#include "remediation/gate.h"

#include <algorithm>
#include <functional>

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

std::string describe_step(const Step& step, const ProposedAction& proposal, const Finding& finding) {
  switch (step.action) {
    case Action::restart:
    case Action::start:
      return cat(name_of(step.action), " ", proposal.unit.empty() ? finding.unit : proposal.unit);
    case Action::kill:
      return finding.pid > 0 ? cat("kill pid ", finding.pid) : "kill the processes";
    case Action::unmount:
      return cat("unmount ", finding.path);
    case Action::remove:
      return cat("remove the stale record of ", finding.container.empty()
                                                    ? finding.subject
                                                    : "container " + finding.container.substr(0, 12));
    case Action::reboot_required:
      return "mark the node for a reboot";
    default:
      return name_of(step);
  }
}

GateDecision hold_by_policy(std::string why, std::string remedy, bool escalates = true) {
  return {GateDecision::Kind::hold, std::move(why), std::move(remedy), escalates, true};
}

std::string section_of(const Reason& reason) {
  return cat("[Rule ", name_of(reason), "]");
}

GateDecision decide_by_budget(const PlannedAction& action, const State& state, const Policy& policy,
                              Time now) {
  const bool reboots = action.step.action == Action::reboot;
  const BudgetUse use = use_of(state, action.budget, now);
  if (use.lost_for && (reboots || !action.proposal.disruptive.empty())) {
    return hold_by_policy(cat("the saved state was lost, so its budget counts as spent for ", use.window),
                          cat("wait ", *use.lost_for));
  }
  if (use.refills_in) {
    return hold_by_policy(
        cat("its budget of ", use.limit, " in ", use.window, " is spent"),
        cat(use.limit > 0 ? cat("wait ", *use.refills_in, ", or ") : "", "raise ",
            reboots ? "RebootBudget= in [Watchdog]" : "Budget= in " + section_of(action.reason)));
  }
  if (action.step.action != Action::restart || use.used == 0) return {};

  constexpr std::int64_t max_doublings = 4;
  const Duration backoff = policy.duration(keys::backoff) * (1 << std::min(use.used - 1, max_doublings));
  const Duration left = uses_of(state, action.budget).back() + backoff - now;
  if (left <= 0s) return {};
  return {.kind = GateDecision::Kind::wait,
          .why = cat("it only has to wait until ", backoff, " after the last restart"),
          .backoff = left};
}

// Why a drill rules this action out; empty if none does.
std::string why_not_for_a_drill(Action action, const Incident& incident, const State& state) {
  if (incident.drill && action == Action::restart) {
    // No budget bounds it.
    return has_run(incident, {action}, false, false) ? "a drill gets only one restart" : "";
  }
  if (incident.drill) return action == Action::dump ? "" : "this is a drill";
  if (action != Action::reboot && action != Action::reboot_required) return "";
  for (const Incident& drill : state.incidents) {
    if (drill.drill && drill.subject == incident.subject && drill.ended == incident.opened)
      return cat("the drill of incident ", drill.id, " led to this, and a drill never causes a reboot");
  }
  return "";
}

bool is_approved(const PlannedAction& action, const Incident& incident, Time now, bool reserved) {
  const std::optional<Approval>& approval = incident.approval;
  if (!approval || action.budget.observing || approval->scope != scope_of(action)) return false;
  if (reserved) return incident.attempt && !incident.attempt->allowed_by.empty();
  const bool of_this_boot = approval->given_at > Time{} && approval->given_at <= now;
  return !approval->used && of_this_boot && now < approval->given_at + approval_lasts;
}

// What the operator has set, and so may overrule.
GateDecision decide_by_policy(const PlannedAction& action, const Incident& incident, const State& state,
                              const Policy& policy, Time now, bool reserved) {
  const ProposedAction& proposal = action.proposal;
  const Rule rule = policy.rule(action.reason);
  if (proposal.risky && !rule.allow_risky) {
    return {.kind = GateDecision::Kind::risky,
            .why = cat("here it runs only if ", section_of(action.reason), " has AllowRisky=yes"),
            .remedy = cat("set AllowRisky=yes in ", section_of(action.reason)),
            .approvable = true};
  }
  if (!proposal.disruptive.empty() && now < incident.opened_at + rule.disruptive_after) {
    return hold_by_policy(cat("it is disruptive (", proposal.disruptive, "), and DisruptiveAfterSec is ",
                              rule.disruptive_after),
                          cat(proposal.remedy, proposal.remedy.empty() ? "" : ", or ",
                              "allow it with DisruptiveAfterSec= in ", section_of(action.reason)),
                          rule.disruptive_after >= forever);
  }
  return action.budget.name.empty() || reserved ? GateDecision{}
                                                : decide_by_budget(action, state, policy, now);
}

}  // namespace

bool calls_for_incident(const Finding& finding, const Policy& policy) {
  if (finding.severity == Severity::critical) return true;
  if (finding.reason.severity == Severity::critical) return false;
  const Rule rule = policy.rule(finding.reason);
  return !rule.escalate.empty() ||
         std::any_of(rule.actions.begin(), rule.actions.end(), [&](const Step& step) {
           return (step.action != Action::dump && !info(step.action).needs_target) ||
                  find_proposal(finding, step.action) != nullptr;
         });
}

std::string why_paused(const State& state, const NodeView& node, Time now) {
  if (state.paused_until <= now) return node.paused_by;
  std::string why = "repairs are paused by `runtime-watchdog pause`";
  if (state.pause_user.empty()) return why;
  return cat(why, " (", state.pause_user, state.pause_reason.empty() ? "" : ": ", state.pause_reason, ")");
}

std::optional<PlannedAction> plan_action(const Step& step, const Finding& finding, const Incident& incident,
                                         const Policy& policy) {
  PlannedAction action{.step = step, .reason = finding.reason, .pid = finding.pid};
  if (std::optional<Job> job = own_job(step, incident, policy)) {
    action.proposal = {.action = step.action, .job = std::move(*job), .unit = step.unit};
  } else if (const ProposedAction* proposal = find_proposal(finding, step.action)) {
    action.proposal = *proposal;
  } else {
    return std::nullopt;
  }
  action.budget = budget_for(step.action, finding.reason, action.proposal.unit, policy);
  // A drill must leave the budget and the back-off as they are. Its command has asked about both.
  if (incident.drill) action.budget.name.clear();
  action.description = describe_step(step, action.proposal, finding);
  return action;
}

std::string scope_of(const PlannedAction& action) {
  return cat(action.description, "; pid ", action.pid, "; job ",
             std::hash<std::string>{}(action.proposal.job.request),
             action.proposal.disruptive.empty() ? "" : "; disruptive",
             action.proposal.risky ? "; risky" : "");
}

bool has_run(const Incident& incident, const Step& step, bool escalation, bool observing) {
  if (step.action == Action::notify && incident.notification) return true;
  const std::string name = name_of(step);
  return std::ranges::any_of(incident.actions, [&](const ActionRecord& record) {
    const bool ran = record.result == ActionResult::done || record.result == ActionResult::failed ||
                     (observing && record.predicted && record.result == ActionResult::observed);
    return record.action == name && record.escalation == escalation && (ran || escalation);
  });
}

GateDecision decide(const PlannedAction& action, const Incident& incident, const State& state,
                    const Policy& policy, Time now, bool reserved) {
  const ProposedAction& proposal = action.proposal;
  if (!proposal.due) return {GateDecision::Kind::wait};
  if (std::string why = why_not_for_a_drill(proposal.action, incident, state); !why.empty())
    return {GateDecision::Kind::give_up, std::move(why)};
  if (!proposal.hold.empty()) return {GateDecision::Kind::hold, proposal.hold, proposal.remedy};
  // A daemon that is itself down has nothing to lose by another restart, which its budget bounds.
  const Condition condition = incident.diagnosis.reason.condition;
  const bool daemon_is_down = condition == Condition::runtime || condition == Condition::kubelet;
  if (proposal.once && futile_attempts(proposal.action, incident, state, now) > 0)
    return {GateDecision::Kind::give_up, "it has been tried here, and did not help", "", true};
  if (info(proposal.action).needs_target && !daemon_is_down &&
      futile_attempts(proposal.action, incident, state, now) >= max_futile_attempts) {
    return {GateDecision::Kind::give_up, "it has been tried twice here, and did not help", "", true};
  }
  if (is_approved(action, incident, now, reserved))
    return {.why = "an operator has allowed it", .approved = true};
  // It was reserved on an approval that no longer covers it, so the budget has not been asked.
  if (reserved && incident.attempt && !incident.attempt->allowed_by.empty())
    return {GateDecision::Kind::wait};
  return decide_by_policy(action, incident, state, policy, now, reserved);
}

std::optional<NextStep> find_next_step(std::span<const Step> steps, const Finding& finding,
                                       const Incident& incident, const State& state, const Policy& policy,
                                       Time now) {
  std::optional<NextStep> passed_over;
  for (const Step& step : steps) {
    const std::optional<PlannedAction> action = plan_action(step, finding, incident, policy);
    if (!action || step.action == Action::dump) continue;
    if (!may_repeat(step.action) && has_run(incident, step, false, action->budget.observing)) continue;
    PlannedAction when_due = *action;
    when_due.proposal.due = true;
    const NextStep next{*action, decide(when_due, incident, state, policy, now)};
    if (!next.decision.lets_next_step_run()) return next;
    if (!passed_over || (next.decision.approvable && !passed_over->decision.approvable)) passed_over = next;
  }
  return passed_over;
}

}  // namespace watchdog
