#include "remediation/notifier.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "remediation/budgets.h"

namespace watchdog {
namespace {

constexpr Duration timeout = 15s;
constexpr Duration retry_period = 2s;

NamedBudget own_budget() {
  return {std::string(name_of(Action::notify)), notify_budget};
}

// A notification may wait for an hour, and the OnFailure= unit may drain the node.
std::string_view why_unwanted(const Incident& incident, const Policy& policy) {
  const Rule rule = policy.rule(incident.diagnosis.reason);
  const std::vector<Step>& steps = incident.notification->escalation ? rule.escalate : rule.actions;
  if (rule.observe) return "would notify";
  if (std::ranges::count(steps, Action::notify, &Step::action) == 0) return "the rule no longer has it";
  return incident.ended && incident.opened_at < Time{} ? "the node has rebooted, and is well" : "";
}

}  // namespace

bool Notifier::advance(Context& context) {
  StateKeeper& keeper = shared_.keeper;
  if (phase_ == Phase::triggered && context.now >= next_)
    record(context, ActionResult::failed, "systemd did not act on WATCHDOG=trigger");
  if (phase_ == Phase::triggered || phase_ == Phase::writing) return false;
  if (!shared_.pause_reason(context).empty() || context.node.shutting_down) {
    phase_ = Phase::idle;
    return false;
  }
  if (phase_ == Phase::idle && context.now >= next_) begin(context);
  if (phase_ == Phase::saving && keeper.settled(revision_)) write(context);
  if (phase_ != Phase::written || shared_.actions_running > 0 || !keeper.all_settled()) return false;
  phase_ = Phase::triggered;
  next_ = context.now + timeout;
  return true;
}

void Notifier::acknowledge(const Context& context) {
  spend(shared_.keeper.state(), own_budget(), context.now);
  record(context, ActionResult::done, detail_);
}

void Notifier::begin(Context& context) {
  State& state = shared_.keeper.state();
  batch_.clear();
  for (Incident& incident : state.incidents) {
    if (!incident.notification) continue;
    if (const std::string_view why = why_unwanted(incident, context.policy); !why.empty()) {
      const ActionRecord queued = *std::exchange(incident.notification, std::nullopt);
      shared_.record(incident, {queued.action, ActionResult::observed, context.wall, std::string(why), "",
                                queued.escalation, context.policy.rule(incident.diagnosis.reason).observe});
      shared_.keeper.changed();
    } else {
      batch_.push_back(incident.id);
    }
  }
  if (batch_.empty()) return hold_.clear();
  if (!enabled_)
    return record(context, ActionResult::failed, "the watchdog is not running as a systemd service");
  if (use_of(state, own_budget(), context.now).refills_in) {
    return record(context, ActionResult::held,
                  cat("its budget of ", notify_budget.count, " in ", notify_budget.window, " is spent"));
  }
  // The result will have to be saved, so this shows that saving works. A retry need not show it again.
  if (hold_.empty()) revision_ = shared_.keeper.changed();
  phase_ = Phase::saving;
}

void Notifier::write(Context& context) {
  if (!shared_.keeper.survives_restart(revision_))
    return record(context, ActionResult::failed,
                  "it cannot be recorded, and so would repeat after every restart");
  NotifyRequest request;
  for (const std::string& id : batch_) {
    if (const Incident* incident = shared_.find_incident(id))
      request.summaries.push_back(summarize(*incident));
  }
  phase_ = Phase::writing;
  context.ask(request, "", timeout, [this](Context& later, const Result<ActionReply>& reply) {
    if (reply) {
      detail_ = reply->detail;
      phase_ = Phase::written;
    } else {
      record(later, reply.failed_with(ErrorKind::failed) ? ActionResult::failed : ActionResult::held,
             reply.error().message);
    }
  });
}

void Notifier::record(const Context& context, ActionResult result, const std::string& detail) {
  const bool held = result == ActionResult::held;
  for (const std::string& id : batch_) {
    Incident* incident = shared_.find_incident(id);
    if (incident == nullptr || !incident->notification) continue;
    const ActionRecord queued = *incident->notification;
    if (!held) incident->notification.reset();
    shared_.record(*incident, {queued.action, result, context.wall, detail, "", queued.escalation});
  }
  hold_ = held ? detail : "";
  phase_ = Phase::idle;
  next_ = context.now + retry_period;
}

}  // namespace watchdog
