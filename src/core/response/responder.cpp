#include "core/response/responder.h"

#include <algorithm>

#include "base/text.h"

namespace watchdog {
namespace {

constexpr std::size_t most_ended = 100;
constexpr std::size_t most_open = 300;
constexpr Duration inheritance_lasts = 10min;

// A critical reason that is only a warning so far, such as a pod held by a finalizer, sets off nothing.
bool calls_for_incident(const Finding& finding, const Policy& policy) {
  if (finding.severity == Severity::critical) return true;
  if (info(finding.reason).severity == Severity::critical) return false;
  const Rule rule = policy.rule(finding.reason);
  return !rule.escalate.empty() ||
         std::any_of(rule.actions.begin(), rule.actions.end(), [&](const Step& step) {
           return (step.action != Action::dump && !info(step.action).needs_target) ||
                  find_offer(finding, step.action) != nullptr;
         });
}

// The runtime's own status; failing that, of those that cover the finding, one that can tell.
const CheckStatus* status_for(const Report& report, Reason reason, std::string_view runtime) {
  const CheckStatus* found = nullptr;
  for (const CheckStatus& status : report.checks) {
    if (status.name == info(reason).check && status.runtime == runtime && !runtime.empty()) return &status;
    if (covers(status, reason, runtime) && (found == nullptr || found->verdict == Verdict::unknown))
      found = &status;
  }
  return found;
}

bool is_blind(const CheckStatus* status) {
  return status != nullptr && status->verdict == Verdict::unknown && !status->idle;
}

bool was_repaired(const Incident& incident, WallTime since = {}) {
  return std::any_of(incident.actions.begin(), incident.actions.end(), [since](const ActionRecord& record) {
    const Action action = parse_step(record.action).value_or(Step{}).action;
    const bool repairs = info(action).needs_target || action == Action::reboot ||
                         (action == Action::start && !record.escalation);
    return repairs && record.result == ActionResult::done && record.time >= since;
  });
}

}  // namespace

void Responder::advance(Context& context, const Report& report) {
  std::vector<Incident>& incidents = desk_.keeper.state().incidents;
  if (!started_) {
    started_ = context.now;
    for (const Incident& incident : incidents) {
      const bool of_this_boot = incident.opened_at >= Time{};
      if (!incident.ended && of_this_boot) inherited_.insert(incident.id);
    }
  }
  if (context.now > *started_ + inheritance_lasts) inherited_.clear();
  log_warnings(report);

  std::set<std::string> present;
  for (const Finding& finding : report.findings) {
    if (present.size() == most_open || !calls_for_incident(finding, context.policy)) continue;
    Incident& incident = incident_for(context, finding);
    if (!present.insert(incident.id).second) continue;
    if (finding.cause_reason) cause_reasons_[incident.id] = *finding.cause_reason;
    // After a repair, the diagnosis stays what the repair was based on.
    if (!incident.attempt && !was_repaired(incident)) incident.diagnosis = diagnosis_of(finding);
    Ladder& ladder = ladders_.try_emplace(incident.id, desk_).first->second;
    if (is_blind(status_for(report, finding.reason, finding.runtime)) || context.node.shutting_down) {
      ladder.stand_down(incident);
    } else {
      ladder.advance(context, incident, finding);
    }
  }

  for (Incident& incident : incidents) {
    if (incident.ended || present.contains(incident.id)) continue;
    Ladder& ladder = ladders_.try_emplace(incident.id, desk_).first->second;
    ladder.stand_down(incident);
    const CheckStatus* status = status_for(report, incident.diagnosis.reason, incident.diagnosis.runtime);
    const bool can_tell = context.node.discovered && !context.node.shutting_down && !is_blind(status);
    if (can_tell && !ladder.busy()) end(context, incident, status);
  }
  forget_oldest();
}

void Responder::policy_changed() {
  for (auto& [id, ladder] : ladders_) ladder.start_over();
}

std::map<std::string, std::string> Responder::holds() const {
  std::map<std::string, std::string> result;
  for (const auto& [id, ladder] : ladders_) {
    if (!ladder.hold().empty()) result[id] = ladder.hold();
  }
  return result;
}

void Responder::log_warnings(const Report& report) {
  std::map<std::string, Diagnosis> current;
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::warning) continue;
    const std::string key = cat(name_of(finding.reason), " ", finding.subject);
    if (auto known = warnings_.extract(key)) {
      current.insert(std::move(known));
    } else if (const auto [added, is_new] = current.emplace(key, diagnosis_of(finding)); is_new) {
      desk_.log.push_back(record_about(added->second, LogLevel::warning,
                                       cat(headline(added->second), ". Remedy: ", added->second.remedy)));
    }
  }
  for (const auto& [key, diagnosis] : warnings_) {
    desk_.log.push_back(record_about(diagnosis, LogLevel::info, cat("The warning ", key, " has ended.")));
  }
  warnings_ = std::move(current);
}

Incident& Responder::incident_for(Context& context, const Finding& finding) {
  State& state = desk_.keeper.state();
  for (Incident& incident : state.incidents) {
    if (incident.subject != finding.subject) continue;
    const bool inherited = inherited_.erase(incident.id) > 0;
    if (!incident.ended) return incident;
    if (!inherited || !incident.escalated) continue;
    incident.ended.reset();
    incident.proof.clear();
    incident.outcome = Outcome::escalated;
    desk_.keeper.changed();
    return incident;
  }

  Incident& incident = state.incidents.emplace_back(
      Incident{.id = cat(++state.incident_count),
               .subject = finding.subject,
               .diagnosis = diagnosis_of(finding),
               .first_failure = context.wall - (context.now - finding.since.value_or(context.now)),
               .opened = context.wall,
               .opened_at = context.now});
  ++desk_.tally.incidents[finding.reason];
  desk_.log.push_back(record_about(incident, LogLevel::error, cat("opened. ", headline(incident.diagnosis))));
  desk_.keeper.changed();
  return incident;
}

void Responder::end(Context& context, Incident& incident, const CheckStatus* proof) {
  const Diagnosis& diagnosis = incident.diagnosis;
  const std::vector<Incident>& all = desk_.keeper.state().incidents;
  const auto cause = cause_reasons_.extract(incident.id);
  const auto repaired_cause = std::find_if(all.begin(), all.end(), [&](const Incident& other) {
    const std::string& pod = other.diagnosis.pod_uid;
    return cause && other.diagnosis.reason == cause.mapped() &&
           (pod == diagnosis.pod_uid || pod.empty() || diagnosis.pod_uid.empty()) &&
           was_repaired(other, incident.first_failure);
  });
  const bool cause_repaired = repaired_cause != all.end();
  const std::string_view check = name_of(info(diagnosis.reason).check);
  const bool checked = proof != nullptr && !proof->idle;
  if (checked) {
    incident.proof =
        cat("the ", check, " check passes again", proof->latency ? cat(", in ", *proof->latency) : "");
  } else {
    incident.proof = cat("the ", check, " check no longer applies",
                         proof != nullptr && !proof->detail.empty() ? cat(": ", proof->detail) : "");
  }
  if (cause_repaired) incident.proof += cat(", after the repair in incident ", repaired_cause->id);
  if (checked && (was_repaired(incident) || cause_repaired)) {
    incident.outcome = Outcome::recovered;
  } else if (!incident.escalated) {
    incident.outcome = Outcome::cleared;
  }
  incident.ended = context.wall;
  ladders_.erase(incident.id);
  desk_.log.push_back(
      record_about(incident, LogLevel::notice,
                   cat("ended as ", name_of(incident.outcome), ", ", context.wall - incident.first_failure,
                       " after the first failure: ", incident.proof)));
  desk_.keeper.changed();
}

void Responder::forget_oldest() {
  std::vector<Incident>& incidents = desk_.keeper.state().incidents;
  const auto has_ended = [](const Incident& incident) { return incident.ended.has_value(); };
  if (static_cast<std::size_t>(std::count_if(incidents.begin(), incidents.end(), has_ended)) > most_ended) {
    incidents.erase(std::find_if(incidents.begin(), incidents.end(), has_ended));
  }
}

}  // namespace watchdog
