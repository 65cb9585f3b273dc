#include "remediation/incident_tracker.h"

#include <algorithm>

#include "base/text.h"
#include "engine/keys.h"
#include "remediation/outcome.h"

namespace watchdog {
namespace {

constexpr std::size_t max_ended = 100;
constexpr std::size_t max_open = 300;
constexpr std::size_t max_listed_victims = 30;
constexpr Duration inheritance_lasts = 10min;

// The runtime's own status; failing that, of those that cover the finding, one that can tell.
const CheckStatus* status_for(const Report& report, const Reason& reason, std::string_view runtime) {
  const CheckStatus* found = nullptr;
  for (const CheckStatus& status : report.checks) {
    if (status.check == reason.check && status.runtime == runtime && !runtime.empty()) return &status;
    if (covers(status, reason, runtime) && (found == nullptr || found->verdict == Verdict::unknown))
      found = &status;
  }
  return found;
}

bool is_blind(const CheckStatus* status) {
  return status != nullptr && status->verdict == Verdict::unknown && !status->idle;
}

bool lists_victim(const Incident& incident, const Finding& finding) {
  return std::ranges::count(incident.victims, finding.subject, &Victim::subject) > 0;
}

// A fault may outlast its pod, whose name neither the API server nor the runtime knows any more.
void update_diagnosis(Diagnosis& diagnosis, const Finding& finding) {
  Diagnosis latest = diagnosis_of(finding);
  if (latest.pod.empty() && !latest.pod_uid.empty() && latest.pod_uid == diagnosis.pod_uid)
    latest.pod = diagnosis.pod;
  diagnosis = std::move(latest);
}

std::string describe_check(const CheckInfo& check, const CheckStatus* status) {
  if (status != nullptr && !status->idle) {
    return cat("the ", name_of(check), " check passes again",
               status->latency ? cat(", in ", *status->latency) : "");
  }
  return cat("the ", name_of(check), " check no longer applies",
             status != nullptr && !status->detail.empty() ? cat(": ", status->detail) : "");
}

}  // namespace

void IncidentTracker::advance(Context& context, const Report& report) {
  std::vector<Incident>& incidents = shared_.keeper.state().incidents;
  if (!started_) {
    started_ = context.now;
    for (const Incident& incident : incidents) {
      const bool of_this_boot = incident.opened_at >= Time{};
      if (!incident.ended && of_this_boot) inherited_.insert(incident.id);
    }
  }
  if (context.now > *started_ + inheritance_lasts) inherited_.clear();
  log_warnings(report);

  Findings findings;
  for (const Finding& finding : report.findings) {
    if (calls_for_incident(finding, context.policy)) findings.push_back(&finding);
  }
  // Causes come first, so that their victims find an incident to join.
  std::stable_partition(findings.begin(), findings.end(),
                        [](const Finding* it) { return it->cause_subject.empty(); });

  std::map<std::string, const Finding*> present;  // By the subject of its incident.
  std::map<std::string, Findings> victims;        // The same.
  for (const Finding* finding : findings) {
    const std::string cause = cause_of(*finding, findings);
    const bool cause_has_incident = find_open(cause) != nullptr;
    if (cause_has_incident) victims[cause].push_back(finding);
    const std::string subject = own_subject(context, *finding, cause_has_incident);
    if (subject.empty() || present.size() == max_open) continue;
    if (subject != finding->subject) victims[subject].push_back(finding);
    if (!present.emplace(subject, finding).second) continue;
    Incident& incident = open(context, subject, *finding);
    if (!cause.empty()) track(incident).cause_subject = cause;
    // After a repair, the diagnosis stays what the repair was based on.
    if (!incident.attempt && !was_repaired(incident)) update_diagnosis(incident.diagnosis, *finding);
  }

  for (Incident& incident : incidents) {
    if (incident.ended) continue;
    const Findings& own_victims = victims[incident.subject];
    add_victims(incident, own_victims);
    Tracked& tracked = track(incident);
    const Finding* finding = present[incident.subject];
    tracked.finding_subject.clear();
    const CheckStatus* status =
        finding != nullptr ? status_for(report, finding->reason, finding->runtime)
                           : status_for(report, incident.diagnosis.reason, incident.diagnosis.runtime);
    if (is_blind(status) || context.node.shutting_down || (finding == nullptr && !context.node.discovered)) {
      tracked.remediation.cancel_pending_action(incident);
    } else if (finding != nullptr) {
      tracked.finding_gone_at.reset();
      tracked.finding_subject = finding->subject;
      tracked.remediation.advance(context, incident, *finding);
    } else if (!tracked.remediation.running()) {
      conclude(context, incident, report, own_victims.size());
    }
  }
  forget_one(context.wall);
}

void IncidentTracker::policy_changed() {
  for (auto& [id, tracked] : tracked_) tracked.remediation.policy_changed();
}

std::map<std::string, std::string> IncidentTracker::holds() const {
  std::map<std::string, std::string> result;
  for (const auto& [id, tracked] : tracked_) {
    const std::string& hold = tracked.remediation.hold();
    if (!hold.empty() && !tracked.finding_gone_at) result[id] = hold;
  }
  return result;
}

Result<HeldRepair> IncidentTracker::held_repair(const Context& context, const Incident& incident) const {
  if (incident.ended) return Error{ErrorKind::failed, "it has ended"};
  if (const auto tracked = tracked_.find(incident.id); tracked != tracked_.end()) {
    for (const Finding& finding : context.previous.findings) {
      if (finding.subject == tracked->second.finding_subject && calls_for_incident(finding, context.policy))
        return tracked->second.remediation.held_repair(context, incident, finding);
    }
  }
  const CheckStatus* status =
      status_for(context.previous, incident.diagnosis.reason, incident.diagnosis.runtime);
  return Error{ErrorKind::unavailable,
               cat("the service cannot confirm the fault at this moment",
                   is_blind(status) && !status->detail.empty() ? cat(": ", status->detail) : "")};
}

void IncidentTracker::approve(Context& context, Incident& incident, const HeldRepair& repair,
                              const std::string& user) {
  incident.approval = Approval{repair.action, repair.scope, user, context.wall, context.now};
  LogRecord& entry = shared_.log.emplace_back(
      record_about(incident, LogLevel::notice,
                   cat("may ", repair.action, " once, as ", user, " has allowed: ", repair.harm)));
  entry.fields["ALLOWED_BY"] = user;
  shared_.keeper.changed();
}

IncidentTracker::Tracked& IncidentTracker::track(const Incident& incident) {
  return tracked_.try_emplace(incident.id, Tracked{Remediation(shared_)}).first->second;
}

void IncidentTracker::log_warnings(const Report& report) {
  std::map<std::string, Diagnosis> current;
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::warning) continue;
    const std::string key = cat(name_of(finding.reason), " ", finding.subject);
    if (auto known = warnings_.extract(key)) {
      current.insert(std::move(known));
    } else if (const auto [added, is_new] = current.emplace(key, diagnosis_of(finding)); is_new) {
      shared_.log.push_back(record_about(added->second, LogLevel::warning,
                                         cat(headline(added->second), ". Remedy: ", added->second.remedy)));
    }
  }
  for (const auto& [key, diagnosis] : warnings_) {
    shared_.log.push_back(record_about(diagnosis, LogLevel::info, cat("The warning ", key, " has ended.")));
  }
  warnings_ = std::move(current);
}

Incident* IncidentTracker::find_open(std::string_view subject) {
  for (Incident& incident : shared_.keeper.state().incidents) {
    if (!incident.ended && incident.subject == subject) return &incident;
  }
  return nullptr;
}

// A pod may be stuck because PLEG has stalled because the runtime is frozen. The last of these is the cause.
std::string IncidentTracker::cause_of(const Finding& finding, const Findings& findings) {
  std::string cause = finding.cause_subject;
  for (int depth = 0; depth < 3 && !cause.empty(); ++depth) {
    const auto next = std::ranges::find(findings, cause, &Finding::subject);
    if (next == findings.end() || (*next)->cause_subject.empty()) break;
    cause = (*next)->cause_subject;
  }
  return cause;
}

// The subject of the incident that runs this finding's rule. Empty for a mere victim of another incident.
std::string IncidentTracker::own_subject(const Context& context, const Finding& finding,
                                         bool cause_has_incident) {
  // A finding keeps its incident when its cause changes, or its time to escalate would start again.
  for (const Incident& incident : shared_.keeper.state().incidents) {
    const bool in_group = incident.diagnosis.reason == finding.reason && lists_victim(incident, finding);
    if (!incident.ended && (incident.subject == finding.subject || in_group)) return incident.subject;
  }
  if (finding.cause_subject.empty()) return finding.subject;
  const Rule rule = context.policy.rule(finding.reason);
  if (cause_has_incident && rule.actions.empty() && rule.escalate.empty()) return "";
  // The victims of one cause share an incident, so that their rule runs once.
  return cat(name_of(finding.reason), '/', finding.cause_subject);
}

Incident& IncidentTracker::open(Context& context, const std::string& subject, const Finding& finding) {
  State& state = shared_.keeper.state();
  for (Incident& incident : state.incidents) {
    if (incident.subject != subject) continue;
    const bool inherited = inherited_.erase(incident.id) > 0;
    if (!incident.ended && incident.drill && !finding.drill && !track(incident).remediation.running()) {
      track(incident).remediation.cancel_pending_action(incident);
      end(context, incident, Outcome::escalated, cat("a real fault followed the drill: ", finding.message));
    }
    if (!incident.ended) return incident;
    if (!inherited || !incident.escalated || incident.drill) continue;
    incident.ended.reset();
    incident.proof.clear();
    incident.outcome = Outcome::escalated;
    shared_.keeper.changed();
    return incident;
  }

  Incident& incident = state.incidents.emplace_back(
      Incident{.id = cat(++state.incident_count),
               .subject = subject,
               .diagnosis = diagnosis_of(finding),
               .first_failure = context.wall - (context.now - finding.since.value_or(context.now)),
               .opened = context.wall,
               .opened_at = context.now});
  incident.drill = finding.drill;
  shared_.count(cat("incidents/", finding.reason.name));
  shared_.log.push_back(
      record_about(incident, LogLevel::error, cat("opened. ", headline(incident.diagnosis))));
  shared_.keeper.changed();
  return incident;
}

void IncidentTracker::add_victims(Incident& incident, const Findings& victims) {
  const std::size_t before = incident.victim_count;
  for (const Finding* victim : victims) {
    if (incident.victims.size() == max_listed_victims) break;
    if (lists_victim(incident, *victim)) continue;
    const Diagnosis about = diagnosis_of(*victim);
    incident.victims.push_back(
        {about.reason, victim->subject, about.pod, about.pod_uid, shorten(about.message, 300)});
  }
  incident.victim_count = std::max({before, incident.victims.size(), victims.size()});
  if (incident.victim_count != before) shared_.keeper.changed();
}

// For an incident whose finding has gone. After a repair, that alone is no proof.
void IncidentTracker::conclude(Context& context, Incident& incident, const Report& report,
                               std::size_t victims) {
  const Diagnosis& diagnosis = incident.diagnosis;
  Tracked& tracked = track(incident);
  if (!tracked.finding_gone_at) tracked.finding_gone_at = context.now;
  const Duration limit = context.policy.duration(keys::outcome_wait);
  const bool overdue = context.now >= *tracked.finding_gone_at + limit;

  const CheckStatus* status = status_for(report, diagnosis.reason, diagnosis.runtime);
  const bool checked = status != nullptr && !status->idle;
  std::string proof = describe_check(diagnosis.reason.check, status);
  bool repaired = was_repaired(incident);
  const GoalState goal =
      checked && repaired ? goal_state(incident, context.node, report) : GoalState::reached;
  if (goal == GoalState::missed && overdue) {
    const std::string miss = cat(describe_goal(diagnosis, false), ' ', limit, " after the repair");
    if (tracked.remediation.escalate_without_finding(context, incident, miss))
      end(context, incident, Outcome::escalated, cat(proof, ", but ", miss));
    return;
  }
  tracked.remediation.cancel_pending_action(incident);
  if (goal == GoalState::waiting) tracked.finding_gone_at = context.now;
  if (goal == GoalState::waiting || (!overdue && (goal != GoalState::reached || victims > 0))) return;

  if (goal == GoalState::unknown) {
    proof += cat(", but whether ", describe_goal(diagnosis, true), " cannot be told");
    repaired = false;
  } else if (checked && repaired && diagnosis.goal != Goal::none) {
    proof += cat(", and ", describe_goal(diagnosis, true));
  }
  for (const Incident& other : shared_.keeper.state().incidents) {
    if (other.subject != tracked.cause_subject || !was_repaired(other, incident.first_failure)) continue;
    proof += cat(", after the repair in incident ", other.id);
    repaired = true;
    break;
  }
  const Outcome unaided = incident.escalated ? Outcome::escalated : Outcome::cleared;
  end(context, incident, checked && repaired ? Outcome::recovered : unaided, std::move(proof));
}

void IncidentTracker::end(Context& context, Incident& incident, Outcome outcome, std::string proof) {
  incident.outcome = outcome;
  incident.proof = std::move(proof);
  incident.ended = context.wall;
  tracked_.erase(incident.id);
  shared_.log.push_back(
      record_about(incident, LogLevel::notice,
                   cat("ended as ", name_of(incident.outcome), ", ", context.wall - incident.first_failure,
                       " after the first failure: ", incident.proof)));
  shared_.keeper.changed();
}

// The oldest of the commonest reason goes, so that a flood of one kind cannot push out the others.
void IncidentTracker::forget_one(WallTime now) {
  std::vector<Incident>& incidents = shared_.keeper.state().incidents;
  if (incidents.size() <= max_ended) return;
  // The alerts learn of an end only after this, and bound what they keep waiting.
  const auto is_done = [now](const Incident& incident) {
    return incident.ended && (incident.alerts.empty() || incident.ended != now) &&
           std::ranges::count(incident.alerts, AlertResult::pending, &AlertRecord::result) == 0;
  };
  std::map<Reason, std::size_t> counts;
  std::size_t ended = 0;
  std::size_t highest = 0;
  for (const Incident& incident : incidents) {
    if (!is_done(incident)) continue;
    ++ended;
    highest = std::max(highest, ++counts[incident.diagnosis.reason]);
  }
  if (ended <= max_ended) return;
  incidents.erase(std::ranges::find_if(incidents, [&](const Incident& incident) {
    return is_done(incident) && counts[incident.diagnosis.reason] == highest;
  }));
}

}  // namespace watchdog
