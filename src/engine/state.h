#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/finding.h"

namespace watchdog {

enum class Outcome { open, recovered, cleared, escalated };
enum class ActionResult { done, failed, held, observed };

// In the order of their enums.
inline constexpr std::array goal_names{"none", "pod-ends", "pod-starts", "container-runs", "lease-renewed"};
inline constexpr std::array outcome_names{"open", "recovered", "cleared", "escalated"};
inline constexpr std::array result_names{"done", "failed", "held", "observed"};

struct ActionRecord {
  std::string action;  // As written in the policy.
  ActionResult result = ActionResult::done;
  WallTime time;
  std::string detail;
  std::string attachment;  // The path of a file with the evidence.
  bool escalation = false;
  bool predicted = false;  // Observe mode made it, to say what repair mode would have done.
  std::string allowed_by;  // The user whose `repair` command let it run.
};

// An operator's consent to one held repair.
struct Approval {
  std::string action;  // As it was shown, such as "restart docker.service".
  std::string scope;   // See scope_of(). It covers nothing else.
  std::string user;
  WallTime time;
  Time given_at;  // The same moment, for decisions.
  bool used = false;
};

// The finding that an incident is about, as last seen.
struct Diagnosis {
  Reason reason;
  Severity severity = Severity::critical;
  std::string runtime;
  std::string unit;
  std::string pod;
  std::string pod_uid;
  std::string container;
  std::string path;
  int pid = 0;
  std::string message;
  std::string cause;
  std::string remedy;
  std::vector<std::string> evidence;
  Goal goal = Goal::none;
};

// A finding that the incident's own finding explains.
struct Victim {
  Reason reason;
  std::string subject;
  std::string pod;
  std::string pod_uid;
  std::string message;
};

enum class AlertEvent { opened, escalated, ended };
enum class AlertResult { pending, sent, left_out };
inline constexpr std::array alert_event_names{"opened", "escalated", "ended"};
inline constexpr std::array alert_result_names{"pending", "sent", "left-out"};

// What became of one event of an incident in one [Alert NAME]. The pending records are the queue.
struct AlertRecord {
  std::string alert;
  AlertEvent event = AlertEvent::opened;
  AlertResult result = AlertResult::pending;
  WallTime time;  // When it got that result.
  int failures = 0;
};

struct Incident {
  std::string id;
  std::string subject;
  Diagnosis diagnosis;
  Outcome outcome = Outcome::open;
  WallTime first_failure;
  WallTime opened;
  Time opened_at;  // The same moment, for decisions.
  std::optional<WallTime> escalated;
  std::string escalation_cause;
  std::optional<WallTime> ended;  // An escalated incident lasts until its finding clears, too.
  std::string proof;
  std::vector<AlertRecord> alerts;  // Oldest first.
  std::string node;                 // What its alerts call this node.
  std::vector<ActionRecord> actions;
  std::optional<ActionRecord> attempt;  // The action under way, as it is to be recorded if we die meanwhile.
  std::vector<Victim> victims;          // The first few.
  std::size_t victim_count = 0;
  std::optional<ActionRecord> notification;  // A notify that has not been handed to systemd yet.
  std::optional<Approval> approval;          // The latest.
  bool drill = false;                        // The `drill` command caused it.
};

// When each budget was used, by its name, such as "restart/containerd.service".
using BudgetUses = std::map<std::string, std::vector<Time>>;

// All that outlives the process. Each Time is on the current boot's clock, so earlier boots are negative.
struct State {
  std::uint64_t incident_count = 0;
  std::vector<Incident> incidents;  // Oldest first.
  BudgetUses spent;
  BudgetUses spent_observing;        // What repair mode would have spent. Only observe mode reads it.
  std::optional<Time> paused_until;  // After `resume` it is in the past.
  std::string pause_user;
  std::string pause_reason;
  std::optional<Time> lost_at;  // When earlier state was found unreadable.
  // When a state file was last found damaged, whether or not anything was lost.
  std::optional<Time> damaged_at;
  std::string damage;
  std::map<std::string, std::uint64_t> counters;  // For the metrics, such as "actions/restart/done".
  std::string unknown;  // The JSON that this release could not read whole. It is written back.
};

inline std::string_view name_of(Goal goal) {
  return goal_names.at(static_cast<std::size_t>(goal));
}
inline std::string_view name_of(AlertEvent event) {
  return alert_event_names.at(static_cast<std::size_t>(event));
}
inline std::string_view name_of(AlertResult result) {
  return alert_result_names.at(static_cast<std::size_t>(result));
}
inline std::string_view name_of(Outcome outcome) {
  return outcome_names.at(static_cast<std::size_t>(outcome));
}
inline std::string_view name_of(ActionResult result) {
  return result_names.at(static_cast<std::size_t>(result));
}

}  // namespace watchdog
