#include "remediation/remediation.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/keys.h"
#include "remediation/budgets.h"

namespace watchdog {
namespace {

bool has_run(const Incident& incident, const Step& step, bool escalation) {
  if (step.action == Action::notify && incident.notification) return true;
  const std::string name = name_of(step);
  return std::ranges::any_of(incident.actions, [&](const ActionRecord& record) {
    const bool ran = record.result == ActionResult::done || record.result == ActionResult::failed;
    return record.action == name && record.escalation == escalation && (ran || escalation);
  });
}

}  // namespace

void Remediation::advance(Context& context, Incident& incident, const Finding& finding) {
  if (running()) return;
  leave_proving(context);
  const Rule rule = context.policy.rule(finding.reason);
  if (!shared_.pause_reason(context).empty()) return record_pause(context, incident, finding, rule);

  hold_.clear();
  const auto is_saving = [this](bool escalation) {
    const Saving* saving = std::get_if<Saving>(&phase_);
    return saving != nullptr && saving->escalation == escalation;
  };
  if (std::holds_alternative<Ready>(phase_) || is_saving(false))
    run_actions(context, incident, finding, rule);
  if (running() || is_saving(false)) return;

  if (!finding.escalate_now.empty()) escalate(context, incident, finding.escalate_now);
  if (std::holds_alternative<Proving>(phase_)) return;
  const bool may_escalate = finding.severity == Severity::critical || !rule.escalate.empty();
  if (may_escalate && context.now >= incident.opened_at + rule.escalate_after) {
    escalate(context, incident,
             hold_.empty() ? cat("nothing has cleared it in ", rule.escalate_after)
                           : cat("its repair is still held after ", rule.escalate_after, ": ", hold_));
  }
  if (incident.escalated) run_escalation(context, incident, finding, rule);
}

bool Remediation::escalate_without_finding(Context& context, Incident& incident, const std::string& cause) {
  hold_.clear();
  leave_proving(context);
  if (running() || std::holds_alternative<Proving>(phase_)) return false;
  if (!shared_.pause_reason(context).empty()) {
    cancel_pending_action(incident);
    return false;
  }
  escalate(context, incident, cause);
  const Reason reason = incident.diagnosis.reason;
  return run_escalation(context, incident, {.reason = reason}, context.policy.rule(reason));
}

void Remediation::policy_changed() {
  if (std::holds_alternative<Ready>(phase_) && !pass_.repaired) pass_ = {.dumped = pass_.dumped};
}

void Remediation::record_pause(Context& context, Incident& incident, const Finding& finding,
                               const Rule& rule) {
  cancel_pending_action(incident);
  for (const Step& step : rule.actions) {
    if (step.action == Action::dump || !plan_action(step, finding, incident, context.policy)) continue;
    hold_ = shared_.pause_reason(context);
    return shared_.record(incident, {name_of(step), ActionResult::held, context.wall, hold_});
  }
}

void Remediation::run_actions(Context& context, Incident& incident, const Finding& finding,
                              const Rule& rule) {
  // A reload, or a change of reason, brings other steps.
  if (steps_ != rule.actions) pass_.next = 0;
  steps_ = rule.actions;
  const bool too_early = std::ranges::any_of(steps_, [&finding](const Step& step) {
    const ProposedAction* proposal = find_proposal(finding, step.action);
    return proposal != nullptr && !proposal->due;
  });
  if (too_early) return cancel_pending_action(incident);

  for (; pass_.next < steps_.size(); ++pass_.next) {
    const Step& step = steps_[pass_.next];
    if (step.action == Action::dump ? pass_.dumped
                                    : !may_repeat(step.action) && has_run(incident, step, false))
      continue;
    const std::optional<PlannedAction> action = plan_action(step, finding, incident, context.policy);
    if (action && run_step(context, incident, *action, rule, false) != StepResult::passed) return;
  }
  cancel_pending_action(incident);
  if (!pass_.failure.empty()) escalate(context, incident, pass_.failure);
  if (pass_.repaired) context.wake_at(context.now);
  // The next pass starts from the top, because a later finding may propose what this one did not.
  pass_ = {.dumped = pass_.dumped && !pass_.repaired};
}

// True when no step is left.
bool Remediation::run_escalation(Context& context, Incident& incident, const Finding& finding,
                                 const Rule& rule) {
  std::vector<Step> steps = rule.escalate;
  std::ranges::stable_partition(steps, [](const Step& step) { return step.action != Action::notify; });
  bool finished = true;
  for (const Step& step : steps) {
    if (has_run(incident, step, true)) continue;
    const bool drastic = step.action == Action::reboot || info(step.action).needs_target;
    if (drastic && context.now < escalation_proof_until_) {
      finished = false;
      break;
    }
    std::optional<PlannedAction> action = plan_action(step, finding, incident, context.policy);
    // A call for help has no budget.
    if (action && step.action == Action::start) action->budget.name.clear();
    if (action && run_step(context, incident, *action, rule, true) == StepResult::pending) return false;
  }
  cancel_pending_action(incident);
  return finished;
}

Remediation::StepResult Remediation::run_step(Context& context, Incident& incident,
                                              const PlannedAction& action, const Rule& rule,
                                              bool escalation) {
  if (const Saving* saving = std::get_if<Saving>(&phase_);
      saving != nullptr && (saving->step != action.step || saving->budget_name != action.budget.name)) {
    cancel_pending_action(incident);
  }
  const bool reserved = std::holds_alternative<Saving>(phase_);
  GateDecision decision =
      decide(action, incident, shared_.keeper.state(), context.policy, context.now, reserved);
  if (decision.kind == GateDecision::Kind::go && rule.observe)
    decision = {GateDecision::Kind::risky, "Mode=observe"};
  if (decision.kind == GateDecision::Kind::go && action.step.action == Action::notify) {
    incident.notification = {.action = name_of(action.step), .time = context.wall, .escalation = escalation};
    shared_.keeper.changed();
    if (!escalation) phase_ = Proving{context.now + context.policy.duration(keys::proof_wait)};
    return escalation ? StepResult::passed : StepResult::pending;
  }
  if (decision.kind == GateDecision::Kind::go) {
    if (!reserved) enter_saving(context, incident, action, escalation);
    enter_running(context, incident, action);
    return StepResult::pending;
  }

  cancel_pending_action(incident);
  if (decision.kind == GateDecision::Kind::wait) return StepResult::pending;
  const bool held = decision.kind != GateDecision::Kind::risky;
  const std::string name = name_of(action.step);
  shared_.record(incident, {name, held ? ActionResult::held : ActionResult::observed, context.wall,
                            decision.why, "", escalation});
  if (!held) return StepResult::passed;
  if (!escalation) hold_ = cat(name, " is held: ", decision.why);
  if (decision.escalates) escalate(context, incident, cat(name, " is held: ", decision.why));
  return decision.kind == GateDecision::Kind::give_up ? StepResult::passed : StepResult::held;
}

void Remediation::escalate(Context& context, Incident& incident, const std::string& cause) {
  if (incident.escalated) return;
  incident.escalated = context.wall;
  incident.escalation_cause = shorten(cause, 1000);
  incident.outcome = Outcome::escalated;
  shared_.count(cat("escalations/", incident.diagnosis.reason.name));
  shared_.log.push_back(record_about(incident, LogLevel::error, cat("escalated. ", summarize(incident))));
  shared_.keeper.changed();
}

// Ready -> Saving
void Remediation::enter_saving(const Context& context, Incident& incident, const PlannedAction& action,
                               bool escalation) {
  if (!action.budget.name.empty()) spend(shared_.keeper.state(), action.budget, context.now);
  // A reboot ends our process when it works, so a missing result means that it did.
  const bool final = action.step.action == Action::reboot;
  incident.attempt = {name_of(action.step),
                      final ? ActionResult::done : ActionResult::failed,
                      context.wall,
                      final ? "handed to systemd" : "the watchdog stopped before the result was known",
                      "",
                      escalation};
  phase_ = Saving{action.step, escalation, action.budget.name, shared_.keeper.changed()};
}

// Saving -> Ready
void Remediation::cancel_pending_action(Incident& incident) {
  const Saving* saving = std::get_if<Saving>(&phase_);
  if (saving == nullptr) return;
  if (!saving->budget_name.empty()) refund(shared_.keeper.state(), saving->budget_name);
  phase_ = Ready{};
  incident.attempt.reset();
  shared_.keeper.changed();
}

// Saving -> Running, once the save has ended.
void Remediation::enter_running(Context& context, Incident& incident, const PlannedAction& action) {
  const Action kind = action.step.action;
  StateKeeper& keeper = shared_.keeper;
  const StateKeeper::Revision revision = std::get<Saving>(phase_).revision;
  if (kind != Action::dump && !keeper.settled(revision)) return;
  if (kind == Action::reboot && shared_.actions_running > 0) return;

  std::string obstacle;
  if (kind == Action::reboot && !keeper.on_disk(revision)) {
    if (!keeper.disk_failed(revision)) return;
    obstacle = cat("it cannot be recorded as spent: ", keeper.problem());
  }
  phase_ = Running{action.budget.name};
  if (!obstacle.empty()) {
    refund(keeper.state(), action.budget.name);
    return leave_running(context, incident, kind, Error{ErrorKind::failed, obstacle});
  }
  ++shared_.actions_running;
  context.start(action.proposal.job,
                [this, id = incident.id, kind](Context& later, const Result<std::string>& bytes) {
                  --shared_.actions_running;
                  if (Incident* own = shared_.find_incident(id))
                    leave_running(later, *own, kind, wire::decode_result<ActionReply>(bytes));
                });
}

// Running -> Proving or Ready
void Remediation::leave_running(Context& context, Incident& incident, Action action,
                                const Result<ActionReply>& reply) {
  const Running running = std::get<Running>(std::exchange(phase_, Ready{}));
  ActionRecord record = std::exchange(incident.attempt, std::nullopt).value_or(ActionRecord{});
  record.result = reply ? ActionResult::done : ActionResult::failed;
  record.detail = reply ? reply->detail : reply.error().message;
  context.wake_at(context.now);
  const Time proof_due = context.now + context.policy.duration(keys::proof_wait);
  if (action == Action::restart && reply.failed_with(ErrorKind::unavailable)) {
    // The unit changed meanwhile and was left alone, so this was no attempt.
    refund(shared_.keeper.state(), running.budget_name);
    shared_.keeper.changed();
    record.result = ActionResult::held;
    phase_ = Proving{proof_due};
  } else if (record.escalation) {
    if (action == Action::start || info(action).needs_target) escalation_proof_until_ = proof_due;
  } else if (action == Action::dump) {
    ++pass_.next;
    pass_.dumped = true;
  } else {
    ++pass_.next;
    if (!reply) pass_.failure = cat(record.action, " failed: ", record.detail);
    if (info(action).needs_target) pass_.repaired = true;
    // Also after a failure: the fault may have gone by itself, which only the next probe can show.
    phase_ = Proving{proof_due};
  }
  const WallTime time = record.time;
  shared_.record(incident, std::move(record));
  if (reply && !reply->attachment.empty()) shared_.attach(context, incident, time, reply->attachment);
}

// Proving -> Ready
void Remediation::leave_proving(Context& context) {
  // A reload may have shortened ProofSec.
  const Time latest = context.now + context.policy.duration(keys::proof_wait);
  escalation_proof_until_ = std::min(escalation_proof_until_, latest);
  Proving* proving = std::get_if<Proving>(&phase_);
  if (proving == nullptr) return;
  proving->until = std::min(proving->until, latest);
  if (context.now < proving->until) return context.wake_at(proving->until);
  phase_ = Ready{};
}

}  // namespace watchdog
