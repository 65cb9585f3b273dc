#pragma once

#include <map>
#include <optional>
#include <string>

#include "remediation/context.h"

namespace watchdog {

// Sends the events of incidents through one [Alert NAME], one at a time. What waits is kept in
// Incident::alerts, so it is saved together with the event itself, and outlives the process.
class AlertQueue {
 public:
  AlertQueue(RemediationContext& shared, std::string name) : shared_(shared), name_(std::move(name)) {}

  // Must follow IncidentTracker::advance() in the same step, since an event is new only in its own step.
  void update(Context& context);
  void send_next(Context& context);
  void report(const Context& context, Report& report) const;

  bool sending() const { return !in_flight_.empty(); }
  Time started_at() const { return started_at_; }

 private:
  void add_events(Context& context, Incident& incident);
  void enqueue(Context& context, Incident& incident, AlertEvent event);
  bool spend_budget(const Context& context, const Incident& incident, AlertEvent event);
  void leave_out(const Context& context, AlertRecord& record);
  void revive_left_out(const Context& context);
  void trim(const Context& context);
  void send(Context& context, const Incident& incident, AlertEvent event, bool repeat);
  void settle(Context& context, AlertEvent event, const Result<std::string>& result);

  AlertRecord* first_pending(Incident& incident) const;
  const AlertRecord* last_kept(const Incident& incident) const;
  std::string counter_name(std::string_view what) const;
  std::uint64_t counter(std::string_view what) const;

  RemediationContext& shared_;
  std::string name_;
  std::string in_flight_;  // The id of the incident whose event is being sent.
  Time started_at_;
  int failures_ = 0;  // In a row.
  Time retry_at_;
  std::string error_;
  std::optional<Time> left_out_at_;
  std::map<std::string, Time> sent_at_;  // By the id of each open incident, for RepeatSec=.
};

// One queue for each section of the policy.
class AlertQueues {
 public:
  explicit AlertQueues(RemediationContext& shared) : shared_(shared) {}

  void advance(Context& context);
  void report(const Context& context, Report& report) const;
  // Whether a command began so recently that our own stop should wait for it. Otherwise it is sent twice.
  bool just_started(Time now) const;

 private:
  RemediationContext& shared_;
  std::map<std::string, AlertQueue> queues_;
  std::optional<Time> first_step_;
};

}  // namespace watchdog
