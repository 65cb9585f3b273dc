#include "core/response/ladder.h"

#include <algorithm>

#include "base/text.h"
#include "core/budgets.h"
#include "core/keys.h"

namespace watchdog {
namespace {

// A restart is bounded by its small budget. The narrow repairs share a larger one, which one stubborn
// incident must not use up.
constexpr int most_narrow_passes = 3;

bool has_had_its_turn(const Incident& incident, const Step& step, bool escalation) {
  const std::string name = name_of(step);
  return std::any_of(incident.actions.begin(), incident.actions.end(), [&](const ActionRecord& record) {
    const bool ran = record.result == ActionResult::done || record.result == ActionResult::failed;
    return record.action == name && record.escalation == escalation && (ran || escalation);
  });
}

// These two end our process when they work, so a missing result means that they did.
bool ends_the_watchdog(Action action) {
  return action == Action::notify || action == Action::reboot;
}

}  // namespace

void Ladder::advance(Context& context, Incident& incident, const Finding& finding) {
  if (running_) return;
  const Rule rule = context.policy.rule(finding.reason);
  if (const std::string paused = desk_.pause_reason(context); !paused.empty()) {
    stand_down(incident);
    for (const Step& step : rule.actions) {
      if (step.action == Action::dump || !plan_move(step, finding, incident, rule, context.policy)) continue;
      hold_ = paused;
      desk_.record(incident, {name_of(step), ActionResult::held, context.wall, paused});
      break;
    }
    return;
  }

  hold_.clear();
  if (!(payment_ && payment_->escalation)) climb(context, incident, finding, rule);
  if (running_ || (payment_ && !payment_->escalation)) return;

  if (!finding.escalate_now.empty()) escalate(context, incident, finding.escalate_now);
  const bool may_escalate = finding.severity == Severity::critical || !rule.escalate.empty();
  const bool proving = context.now < quiet_until_;
  if (may_escalate && !proving && context.now >= incident.opened_at + rule.escalate_after) {
    escalate(context, incident,
             hold_.empty() ? cat("nothing has cleared it in ", rule.escalate_after)
                           : cat("its repair is still held after ", rule.escalate_after, ": ", hold_));
  }
  if (incident.escalated && !proving && !run_escalation(context, incident, finding, rule))
    stand_down(incident);
}

void Ladder::stand_down(Incident& incident) {
  if (!payment_) return;
  if (!payment_->budget_name.empty()) refund(desk_.keeper.state(), payment_->budget_name);
  payment_.reset();
  incident.attempt.reset();
  desk_.keeper.changed();
}

void Ladder::start_over() {
  if (running_ || payment_ || repaired_) return;
  next_ = 0;
  passes_ = 0;
  failure_.clear();
}

void Ladder::climb(Context& context, Incident& incident, const Finding& finding, const Rule& rule) {
  if (context.now < quiet_until_) return context.wake_at(quiet_until_);
  // A reload, or a change of reason, brings other steps.
  if (steps_ != rule.actions) next_ = 0;
  steps_ = rule.actions;
  const bool too_early = std::any_of(rule.actions.begin(), rule.actions.end(), [&finding](const Step& step) {
    const Offer* offer = find_offer(finding, step.action);
    return offer != nullptr && !offer->due;
  });
  if (too_early) return stand_down(incident);

  for (; next_ < rule.actions.size(); ++next_) {
    const Step& step = rule.actions[next_];
    const bool worn_out = may_repeat(step.action) ? find_offer(finding, Action::restart) == nullptr &&
                                                        passes_ >= most_narrow_passes
                                                  : has_had_its_turn(incident, step, false);
    if (worn_out) continue;
    const std::optional<Move> move = plan_move(step, finding, incident, rule, context.policy);
    if (move && take(context, incident, *move, rule, false) != Progress::passed) return;
  }
  stand_down(incident);
  end_pass(context, incident);
  if (passes_ >= most_narrow_passes && find_offer(finding, Action::restart) == nullptr) {
    escalate(context, incident, cat("it is still there after ", passes_, " repairs"));
  }
}

void Ladder::end_pass(Context& context, Incident& incident) {
  if (!failure_.empty()) escalate(context, incident, std::exchange(failure_, ""));
  if (std::exchange(repaired_, false)) {
    ++passes_;
    context.wake_at(context.now);
  }
  // From the top, because a later finding may offer what this one did not.
  next_ = 0;
}

// True while a step is under way.
bool Ladder::run_escalation(Context& context, Incident& incident, const Finding& finding, const Rule& rule) {
  std::vector<Step> steps = rule.escalate;
  std::stable_partition(steps.begin(), steps.end(),
                        [](const Step& step) { return step.action != Action::notify; });
  for (const Step& step : steps) {
    if (has_had_its_turn(incident, step, true)) continue;
    const bool drastic = step.action == Action::reboot || info(step.action).needs_target;
    if (drastic && context.now < escalation_proof_until_) return false;
    std::optional<Move> move = plan_move(step, finding, incident, rule, context.policy);
    // A call for help is never rationed.
    if (move && step.action == Action::start) move->budget_name.clear();
    if (move && take(context, incident, *move, rule, true) == Progress::pending) return true;
  }
  return false;
}

void Ladder::escalate(Context& context, Incident& incident, const std::string& cause) {
  if (incident.escalated) return;
  incident.escalated = context.wall;
  incident.escalation_cause = shorten(cause, 1000);
  incident.outcome = Outcome::escalated;
  ++desk_.tally.escalations[incident.diagnosis.reason];
  desk_.log.push_back(record_about(incident, LogLevel::error, cat("escalated. ", tell_story(incident))));
  desk_.keeper.changed();
}

Ladder::Progress Ladder::take(Context& context, Incident& incident, const Move& move, const Rule& rule,
                              bool escalation) {
  if (payment_ && (payment_->step != move.step || payment_->budget_name != move.budget_name))
    stand_down(incident);
  if (move.step.action == Action::dump && !escalation && dumped_pass_ == passes_) return Progress::passed;
  const Ruling ruling = judge(move, incident, rule, desk_.keeper.state(), context, payment_.has_value());
  if (ruling.kind == Ruling::Kind::go) return pay_and_launch(context, incident, move, escalation);

  stand_down(incident);
  if (ruling.kind == Ruling::Kind::wait) return Progress::pending;
  const bool held = ruling.kind == Ruling::Kind::hold;
  const std::string name = name_of(move.step);
  desk_.record(incident, {name, held ? ActionResult::held : ActionResult::observed, context.wall, ruling.why,
                          "", escalation});
  if (!held) return Progress::passed;
  if (!escalation) hold_ = cat(name, " is held: ", ruling.why);
  if (ruling.hopeless) escalate(context, incident, cat(name, " is held: ", ruling.why));
  return Progress::held;
}

// The budget and the attempt are saved first, so that dying half-way can neither refill the one nor repeat
// the other.
Ladder::Progress Ladder::pay_and_launch(Context& context, Incident& incident, const Move& move,
                                        bool escalation) {
  const Action action = move.step.action;
  StateKeeper& keeper = desk_.keeper;
  if (!payment_) {
    if (!move.budget_name.empty()) spend(keeper.state(), move.budget_name, context.now);
    const bool final = ends_the_watchdog(action);
    incident.attempt = {name_of(move.step),
                        final ? ActionResult::done : ActionResult::failed,
                        context.wall,
                        final ? "handed to systemd" : "the watchdog stopped before the result was known",
                        "",
                        escalation};
    payment_ = Payment{move.step, escalation, move.budget_name, keeper.changed()};
  }
  const StateKeeper::Revision revision = payment_->revision;
  if (action != Action::dump && !keeper.settled(revision)) return Progress::pending;
  if (ends_the_watchdog(action) && desk_.actions_running > 0) return Progress::pending;

  std::string obstacle;
  if (action == Action::reboot && !keeper.on_disk(revision)) {
    if (!keeper.disk_failed(revision)) return Progress::pending;
    obstacle = cat("it cannot be recorded as spent: ", keeper.problem());
  } else if (action == Action::notify && !desk_.can_notify) {
    obstacle = "the watchdog is not running as a systemd service";
  } else if (action == Action::notify && !keeper.survives_restart(revision)) {
    obstacle = "it cannot be recorded, and so would repeat after every restart";
  }
  if (obstacle.empty()) {
    launch(context, incident, move);
  } else {
    refund(keeper.state(), move.budget_name);
    payment_.reset();
    finish(context, incident, action, Error{ErrorKind::failed, obstacle});
  }
  return Progress::pending;
}

void Ladder::launch(Context& context, Incident& incident, const Move& move) {
  payment_.reset();
  running_budget_ = move.budget_name;
  running_ = true;
  ++desk_.actions_running;
  context.start(move.offer.job, [this, id = incident.id, action = move.step.action](
                                    Context& later, const Result<std::string>& bytes) {
    running_ = false;
    --desk_.actions_running;
    if (Incident* own = desk_.find_incident(id))
      finish(later, *own, action, wire::decode_result<ActionReply>(bytes));
  });
}

void Ladder::finish(Context& context, Incident& incident, Action action, const Result<ActionReply>& reply) {
  ActionRecord record = std::exchange(incident.attempt, std::nullopt).value_or(ActionRecord{});
  record.result = reply ? ActionResult::done : ActionResult::failed;
  record.detail = reply ? reply->detail : reply.error().message;
  context.wake_at(context.now);
  if (reply && action == Action::notify) desk_.notify = true;
  const Time proof_due = context.now + context.policy.duration(keys::proof_wait);
  if (action == Action::restart && reply.failed_with(ErrorKind::unavailable)) {
    // The unit changed under us and was left alone, so this was no attempt.
    refund(desk_.keeper.state(), running_budget_);
    desk_.keeper.changed();
    record.result = ActionResult::held;
    quiet_until_ = proof_due;
  } else if (record.escalation) {
    if (action == Action::start || info(action).needs_target) escalation_proof_until_ = proof_due;
  } else {
    ++next_;
    if (action == Action::dump) dumped_pass_ = passes_;
    if (!reply && action != Action::dump) failure_ = cat(record.action, " failed: ", record.detail);
    if (info(action).needs_target) repaired_ = true;
    // Also after a failure: the fault may have gone by itself, which only the next probe can show.
    if (action != Action::dump) quiet_until_ = proof_due;
  }
  const WallTime time = record.time;
  desk_.record(incident, std::move(record));
  if (reply && !reply->attachment.empty()) desk_.attach(context, incident, time, reply->attachment);
}

}  // namespace watchdog
