#include "remediation/remediation.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/keys.h"
#include "engine/repairs.h"
#include "remediation/budgets.h"
#include "remediation/outcome.h"

namespace watchdog {
namespace {

ActionRecord hold_record(const Context& context, const Step& step, bool observing, const std::string& why,
                         bool escalation) {
  return {.action = name_of(step),
          .result = ActionResult::held,
          .time = context.wall,
          .detail = observing ? cat("would hold, because ", why) : why,
          .escalation = escalation,
          .predicted = observing};
}

std::string why_overdue(const Incident& incident, const Rule& rule, const std::string& hold) {
  if (!hold.empty()) return cat("its repair is still held after ", rule.escalate_after, ": ", hold);
  const ActionRecord* repair = rule.observe ? predicted_repair(incident) : nullptr;
  return cat("nothing has cleared it in ", rule.escalate_after,
             repair == nullptr ? "" : cat("; repair mode ", repair->detail));
}

}  // namespace

void Remediation::advance(Context& context, Incident& incident, const Finding& finding) {
  if (running()) return;
  leave_proving(context);
  const Rule rule = context.policy.rule(finding.reason);
  if (!rule.observe) withdraw_predicted_escalation(context, incident);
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
  if (may_escalate && !incident.escalated && context.now >= incident.opened_at + rule.escalate_after)
    escalate(context, incident, why_overdue(incident, rule, hold_));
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

Result<HeldRepair> Remediation::held_repair(const Context& context, const Incident& incident,
                                            const Finding& finding) const {
  if (!std::holds_alternative<Ready>(phase_))
    return Error{ErrorKind::unavailable, "an action is under way, or has yet to show whether it helped"};
  const std::vector<Step> steps = context.policy.rule(finding.reason).actions;
  return find_held_repair(std::span(steps).subspan(steps == steps_ ? pass_.next : 0), finding, incident,
                          shared_.keeper.state(), context);
}

// Observe mode's records would count as the one turn of each step of Escalate, so that nobody is ever called.
// Nor may those steps run at once: repair mode first gets the time that it has for a new incident.
void Remediation::withdraw_predicted_escalation(const Context& context, Incident& incident) {
  const auto is_predicted = [](const ActionRecord& record) { return record.escalation && record.predicted; };
  if (std::erase_if(incident.actions, is_predicted) == 0) return;
  cancel_pending_action(incident);
  incident.escalated.reset();
  incident.escalation_cause.clear();
  incident.outcome = Outcome::open;
  incident.opened_at = context.now;
  shared_.log.push_back(
      record_about(incident, LogLevel::notice, "is open again, because observe mode has ended."));
  shared_.keeper.changed();
}

void Remediation::record_pause(Context& context, Incident& incident, const Finding& finding,
                               const Rule& rule) {
  cancel_pending_action(incident);
  if (rule.observe && predicted_repair(incident) != nullptr) return;
  for (const Step& step : rule.actions) {
    if (step.action == Action::dump || !plan_action(step, finding, incident, context.policy)) continue;
    hold_ = shared_.pause_reason(context);
    return shared_.record(incident, hold_record(context, step, rule.observe, hold_, false));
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
  // What would follow a repair depends on whether it helped, which observe mode cannot know.
  if (too_early || (rule.observe && predicted_repair(incident) != nullptr))
    return cancel_pending_action(incident);

  for (; pass_.next < steps_.size(); ++pass_.next) {
    const Step& step = steps_[pass_.next];
    const bool only_once = !may_repeat(step.action) || (rule.observe && step.action == Action::dump);
    if (step.action == Action::dump && pass_.dumped) continue;
    if (only_once && has_run(incident, step, false, rule.observe)) continue;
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
  std::stable_partition(steps.begin(), steps.end(),
                        [](const Step& step) { return step.action != Action::notify; });
  bool finished = true;
  for (const Step& step : steps) {
    if (has_run(incident, step, true, rule.observe)) continue;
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
  const GateDecision decision =
      decide(action, incident, shared_.keeper.state(), context.policy, context.now, reserved);
  if (decision.kind != GateDecision::Kind::go) {
    cancel_pending_action(incident);
    return decision.withholds() ? withhold(context, incident, action, decision, escalation)
                                : StepResult::pending;
  }
  if (rule.observe && action.step.action != Action::dump) {
    cancel_pending_action(incident);
    return observe(context, incident, action, escalation);
  }
  if (action.step.action == Action::notify) {
    incident.notification = {.action = name_of(action.step), .time = context.wall, .escalation = escalation};
    shared_.keeper.changed();
    if (!escalation) phase_ = Proving{context.now + context.policy.duration(keys::proof_wait)};
    return escalation ? StepResult::passed : StepResult::pending;
  }
  if (!reserved) enter_saving(context, incident, action, escalation, decision.approved);
  enter_running(context, incident, action);
  return StepResult::pending;
}

Remediation::StepResult Remediation::withhold(Context& context, Incident& incident,
                                              const PlannedAction& action, const GateDecision& decision,
                                              bool escalation) {
  const bool observing = action.budget.observing;
  ActionRecord record = hold_record(context, action.step, observing, decision.why, escalation);
  const bool risky = decision.kind == GateDecision::Kind::risky;
  if (risky && !observing) record.result = ActionResult::observed;
  shared_.record(incident, std::move(record));
  if (risky) return StepResult::passed;
  const std::string hold =
      cat(name_of(action.step), observing ? " would be" : " is", " held: ", decision.why);
  if (!escalation) hold_ = hold;
  if (decision.escalates) escalate(context, incident, hold);
  return decision.lets_next_step_run() ? StepResult::passed : StepResult::held;
}

// Records what repair mode would do now, and spends observe mode's own budget on it.
Remediation::StepResult Remediation::observe(Context& context, Incident& incident,
                                             const PlannedAction& action, bool escalation) {
  const bool after_repair = predicted_repair(incident) != nullptr;
  if (!after_repair) spend(shared_.keeper.state(), action.budget, context.now);
  shared_.record(incident, {.action = name_of(action.step),
                            .result = ActionResult::observed,
                            .time = context.wall,
                            .detail = cat("would ", action.description,
                                          after_repair ? ", if the repair did not help" : ""),
                            .escalation = escalation,
                            .predicted = true});
  return escalation || predicted_repair(incident) == nullptr ? StepResult::passed : StepResult::pending;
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
                               bool escalation, bool approved) {
  spend(shared_.keeper.state(), action.budget, context.now);
  // A reboot ends our process when it works, so a missing result means that it did.
  const bool final = action.step.action == Action::reboot;
  incident.attempt = {name_of(action.step),
                      final ? ActionResult::done : ActionResult::failed,
                      context.wall,
                      final ? "handed to systemd" : "the watchdog stopped before the result was known",
                      "",
                      escalation,
                      action.budget.observing};
  if (approved && incident.approval) {
    incident.approval->used = true;
    incident.attempt->allowed_by = incident.approval->user;
  }
  phase_ = Saving{action.step, escalation, action.budget.name, shared_.keeper.changed()};
}

// Saving -> Ready
void Remediation::cancel_pending_action(Incident& incident) {
  const Saving* saving = std::get_if<Saving>(&phase_);
  if (saving == nullptr) return;
  refund(shared_.keeper.state(), saving->budget_name);
  phase_ = Ready{};
  if (incident.approval && incident.attempt && !incident.attempt->allowed_by.empty())
    incident.approval->used = false;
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
  // In observe mode only a dump gets this far.
  context.start(action.budget.observing ? without_signal(action.proposal.job) : action.proposal.job,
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
  record.result = !reply             ? ActionResult::failed
                  : record.predicted ? ActionResult::observed
                                     : ActionResult::done;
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
    pass_.dumped = !record.predicted;  // Repair mode will want the goroutines too.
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
