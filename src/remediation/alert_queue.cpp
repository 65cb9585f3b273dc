#include "remediation/alert_queue.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "remediation/alerts.h"
#include "remediation/budgets.h"

namespace watchdog {
namespace {

constexpr Duration first_retry = 2s;
constexpr Duration max_retry = 1min;
// These two bound what waits for incidents that have ended. What waits for an open one is never given up.
constexpr std::size_t max_ended_in_queue = 50;
constexpr Duration max_age_in_queue = 24h;
constexpr Duration stop_wait = 3s;
constexpr Duration discovery_wait = 10s;

Budget budget_of(const Policy& policy, const std::string& alert) {
  const Setting setting = policy.get(alerts::budget_key, alert);
  return {setting.number, setting.window};
}

}  // namespace

void AlertQueue::update(Context& context) {
  if (context.policy_changed) retry_at_ = context.now;
  for (Incident& incident : shared_.keeper.state().incidents) add_events(context, incident);
  revive_left_out(context);
  trim(context);
}

void AlertQueue::add_events(Context& context, Incident& incident) {
  const auto is_new = [&](AlertEvent event, std::optional<WallTime> time) {
    return time == context.wall && std::ranges::none_of(incident.alerts, [&](const AlertRecord& record) {
             return record.alert == name_ && record.event == event;
           });
  };
  if (is_new(AlertEvent::opened, incident.opened)) enqueue(context, incident, AlertEvent::opened);
  if (is_new(AlertEvent::escalated, incident.escalated)) enqueue(context, incident, AlertEvent::escalated);
  if (incident.ended) sent_at_.erase(incident.id);

  const AlertRecord* last = last_kept(incident);
  if (last == nullptr) return;
  if (last->event != AlertEvent::ended) {
    if (incident.ended == context.wall) enqueue(context, incident, AlertEvent::ended);
  } else if (!incident.ended && incident.id != in_flight_) {
    // After our restart an incident may be ended too soon, and is then reopened.
    if (last->result == AlertResult::pending) {
      incident.alerts.erase(incident.alerts.begin() + (last - incident.alerts.data()));
    } else {
      const bool escalated = alerts::wants(context.policy, name_, AlertEvent::escalated);
      incident.alerts.push_back({name_, escalated ? AlertEvent::escalated : AlertEvent::opened,
                                 AlertResult::pending, context.wall});
    }
    shared_.keeper.changed();
  }
}

void AlertQueue::enqueue(Context& context, Incident& incident, AlertEvent event) {
  if (!alerts::wants(context.policy, name_, event)) return;
  incident.node = alerts::node_name(context.policy, context.node, incident);
  incident.alerts.push_back({name_, event, AlertResult::pending, context.wall});
  shared_.keeper.changed();
  if (event != AlertEvent::ended && !spend_budget(context, incident, event))
    leave_out(context, incident.alerts.back());
}

// Each reason and event has a budget of its own, so that a storm of one kind cannot silence another.
bool AlertQueue::spend_budget(const Context& context, const Incident& incident, AlertEvent event) {
  State& state = shared_.keeper.state();
  const NamedBudget budget{cat("alert ", name_, " ", name_of(event), " ", incident.diagnosis.reason.name),
                           budget_of(context.policy, name_)};
  if (use_of(state, budget, context.now).refills_in) return false;
  std::erase_if(state.spent[budget.name],
                [&](Time time) { return time <= context.now - budget.limit.window; });
  spend(state, budget, context.now);
  return true;
}

void AlertQueue::leave_out(const Context& context, AlertRecord& record) {
  record.result = AlertResult::left_out;
  record.time = context.wall;
  left_out_at_ = context.now;
  shared_.count(counter_name("left-out"));
  shared_.keeper.changed();
}

// A fault that lasts must not go unheard because earlier ones of its reason, now over, used up the budget.
void AlertQueue::revive_left_out(const Context& context) {
  std::set<std::pair<Reason, AlertEvent>> heard;
  std::map<std::pair<Reason, AlertEvent>, std::pair<Incident*, AlertRecord*>> newest_unheard;
  for (Incident& incident : shared_.keeper.state().incidents) {
    if (incident.ended) continue;
    AlertRecord* last = nullptr;
    for (AlertRecord& record : incident.alerts) {
      if (record.alert != name_) continue;
      last = &record;
      if (record.result != AlertResult::left_out) heard.emplace(incident.diagnosis.reason, record.event);
    }
    if (last != nullptr && last->result == AlertResult::left_out && last->event != AlertEvent::ended)
      newest_unheard[{incident.diagnosis.reason, last->event}] = {&incident, last};
  }
  for (const auto& [kind, unheard] : newest_unheard) {
    if (heard.contains(kind) || !alerts::wants(context.policy, name_, kind.second) ||
        !spend_budget(context, *unheard.first, kind.second))
      continue;
    *unheard.second = {name_, kind.second, AlertResult::pending, context.wall};
    shared_.keeper.changed();
  }
}

void AlertQueue::trim(const Context& context) {
  const auto give_up = [&](Incident& incident) {
    while (AlertRecord* record = first_pending(incident)) leave_out(context, *record);
  };
  std::vector<Incident*> waiting;
  std::map<Reason, int> counts;
  for (Incident& incident : shared_.keeper.state().incidents) {
    const AlertRecord* record = first_pending(incident);
    if (record == nullptr || !incident.ended || incident.id == in_flight_) continue;
    // Only after a failure of this run: the node may have been off for a day, or its clock may have jumped.
    if (record->failures > 0 && failures_ > 1 && context.wall - record->time > max_age_in_queue) {
      give_up(incident);
    } else {
      waiting.push_back(&incident);
      ++counts[incident.diagnosis.reason];
    }
  }
  if (waiting.size() <= max_ended_in_queue) return;
  // The oldest of the commonest reason goes, and last of all the end of an incident that was sent.
  give_up(**std::ranges::min_element(waiting, {}, [&](Incident* incident) {
    return std::pair(first_pending(*incident)->event == AlertEvent::ended,
                     -counts[incident->diagnosis.reason]);
  }));
}

void AlertQueue::send_next(Context& context) {
  if (sending()) return;
  std::vector<std::pair<const Incident*, const AlertRecord*>> pending;
  const Incident* to_repeat = nullptr;
  const Duration period = context.policy.duration(alerts::repeat_key, name_);
  const auto sent_at = [this](const Incident& incident) {
    return sent_at_.try_emplace(incident.id, Time{} - forever).first->second;
  };
  for (Incident& incident : shared_.keeper.state().incidents) {
    if (const AlertRecord* record = first_pending(incident)) {
      pending.emplace_back(&incident, record);
    } else if (period < forever && !incident.ended && last_kept(incident) != nullptr &&
               context.now >= sent_at(incident) + period &&
               (to_repeat == nullptr || sent_at(incident) < sent_at(*to_repeat))) {
      to_repeat = &incident;
    }
  }
  if (pending.empty() && to_repeat == nullptr) return error_.clear();

  // By the fewest failures first, so that a message which the command cannot take holds up no other.
  const auto next = std::ranges::min_element(pending, {}, [](const auto& entry) {
    const auto& [incident, record] = entry;
    return std::tuple(record->failures, incident->ended.has_value(), !incident->escalated,
                      incident->diagnosis.severity != Severity::critical);
  });
  const bool is_fresh = next != pending.end() && next->second->failures == 0;
  if (!is_fresh && context.now < retry_at_) return context.wake_at(retry_at_);
  // A repeat that has just worked is followed by a retry, and a retry that has just failed by a repeat.
  if (to_repeat != nullptr && !is_fresh && (pending.empty() || failures_ % 2 == 1)) {
    send(context, *to_repeat, last_kept(*to_repeat)->event, true);
  } else {
    send(context, *next->first, next->second->event, false);
  }
}

void AlertQueue::send(Context& context, const Incident& incident, AlertEvent event, bool repeat) {
  alerts::SendRequest request = alerts::make_request(context.policy, context.node, name_, event, incident);
  const std::uint64_t left_out = counter("left-out");
  request.repeat = repeat;
  request.left_out = left_out - std::min(left_out, counter("left-out-told"));
  in_flight_ = incident.id;
  started_at_ = sent_at_[incident.id] = context.now;
  context.ask(request, name_, context.policy.duration(alerts::timeout_key, name_),
              [this, event, left_out](Context& later, const Result<std::string>& result) {
                if (result && left_out > counter("left-out-told")) {
                  shared_.keeper.state().counters[counter_name("left-out-told")] = left_out;
                  shared_.keeper.changed();
                }
                settle(later, event, result);
              });
}

void AlertQueue::settle(Context& context, AlertEvent event, const Result<std::string>& result) {
  if (!result) sent_at_.erase(in_flight_);
  Incident* incident = shared_.find_incident(std::exchange(in_flight_, ""));
  failures_ = result ? 0 : failures_ + 1;
  error_ = result ? "" : result.error().message;
  retry_at_ = context.now;
  if (!result) retry_at_ += std::min(first_retry * (1 << std::min(failures_ - 1, 10)), max_retry);
  shared_.count(counter_name(result ? "sent" : "failed"));

  // A repeat has no record.
  AlertRecord* record = incident == nullptr ? nullptr : first_pending(*incident);
  if (record == nullptr || record->event != event) return;
  if (result) {
    if (incident->node.empty()) incident->node = *result;
    record->result = AlertResult::sent;
    record->time = context.wall;
    shared_.log.push_back(
        record_about(*incident, LogLevel::info, cat("sent ", name_of(event), " to the alert ", name_, ".")));
  } else {
    ++record->failures;
  }
  // A receiver that stays down is not worth a write to the disk each minute.
  if (result || record->failures == 1) shared_.keeper.changed();
}

void AlertQueue::report(const Context& context, Report& report) const {
  std::size_t waiting = 0;
  for (const Incident& incident : shared_.keeper.state().incidents) {
    for (const AlertRecord& record : incident.alerts) {
      if (record.alert == name_ && record.result == AlertResult::pending) ++waiting;
    }
  }
  if (!error_.empty()) {
    report.gaps.push_back({"alert-failing",
                           cat("the alert ", name_, " fails, with ", waiting, " waiting: ", error_),
                           cat("try it with `runtime-watchdog alert-test ", name_, "`; it is retried")});
  }
  if (left_out_at_ > context.now - budget_of(context.policy, name_).window) {
    report.gaps.push_back(
        {"alerts-left-out",
         cat("the alert ", name_, " had too many events to send, and has left out ", counter("left-out")),
         "read them with `runtime-watchdog incidents`"});
  }
  report.gauges.push_back(
      {"alerts_pending", "Events that wait to be sent.", {{"alert", name_}}, static_cast<double>(waiting)});
  for (const char* result : {"sent", "failed", "left-out"}) {
    report.gauges.push_back({"alerts_total",
                             "Runs of an alert's command, and events that were left out.",
                             {{"alert", name_}, {"result", result}},
                             static_cast<double>(counter(result))});
  }
}

AlertRecord* AlertQueue::first_pending(Incident& incident) const {
  const auto found = std::ranges::find_if(incident.alerts, [this](const AlertRecord& record) {
    return record.alert == name_ && record.result == AlertResult::pending;
  });
  return found == incident.alerts.end() ? nullptr : &*found;
}

// The last thing that the receiver has heard of this incident, or will hear.
const AlertRecord* AlertQueue::last_kept(const Incident& incident) const {
  const auto found = std::find_if(
      incident.alerts.rbegin(), incident.alerts.rend(),
      [this](const auto& record) { return record.alert == name_ && record.result != AlertResult::left_out; });
  return found == incident.alerts.rend() ? nullptr : &*found;
}

std::string AlertQueue::counter_name(std::string_view what) const {
  return cat("alerts/", name_, "/", what);
}

std::uint64_t AlertQueue::counter(std::string_view what) const {
  const auto& counters = shared_.keeper.state().counters;
  const auto found = counters.find(counter_name(what));
  return found == counters.end() ? 0 : found->second;
}

void AlertQueues::advance(Context& context) {
  if (!first_step_) first_step_ = context.now;
  // Discovery finds the name of the node.
  const bool may_send = context.node.discovered || context.now >= *first_step_ + discovery_wait;
  const std::vector<std::string> names = context.policy.instances(alerts::command_key.section);
  const auto is_gone = [&names](const std::string& name) { return std::ranges::count(names, name) == 0; };
  std::erase_if(queues_, [&](const auto& entry) { return is_gone(entry.first) && !entry.second.sending(); });
  for (Incident& incident : shared_.keeper.state().incidents) {
    const auto is_orphan = [&](const AlertRecord& record) {
      return record.result == AlertResult::pending && is_gone(record.alert) &&
             !queues_.contains(record.alert);
    };
    if (std::erase_if(incident.alerts, is_orphan) > 0) shared_.keeper.changed();
  }
  for (const std::string& name : names) {
    AlertQueue& queue = queues_.try_emplace(name, shared_, name).first->second;
    queue.update(context);
    if (may_send) queue.send_next(context);
  }
}

void AlertQueues::report(const Context& context, Report& report) const {
  for (const auto& [name, queue] : queues_) queue.report(context, report);
}

bool AlertQueues::just_started(Time now) const {
  return std::ranges::any_of(queues_, [now](const auto& entry) {
    return entry.second.sending() && now < entry.second.started_at() + stop_wait;
  });
}

}  // namespace watchdog
