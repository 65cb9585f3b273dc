#include "remediation/timeline.h"

#include "base/text.h"

namespace watchdog {

Diagnosis diagnosis_of(const Finding& finding) {
  constexpr std::size_t longest = 1000;
  constexpr std::size_t max_evidence = 20;
  Diagnosis diagnosis{.reason = finding.reason,
                      .severity = finding.severity,
                      .runtime = finding.runtime,
                      .unit = finding.unit,
                      .pod = shorten(finding.pod, longest),
                      .pod_uid = shorten(finding.pod_uid, longest),
                      .container = shorten(finding.container, longest),
                      .path = shorten(finding.path, 4096),
                      .pid = finding.pid,
                      .message = shorten(finding.message, longest),
                      .cause = shorten(finding.cause, longest),
                      .remedy = shorten(finding.remedy, longest),
                      .goal = finding.goal};
  for (const std::string& line : finding.evidence) {
    if (diagnosis.evidence.size() < max_evidence) diagnosis.evidence.push_back(shorten(line, longest / 2));
  }
  return diagnosis;
}

LogRecord record_about(const Diagnosis& diagnosis, LogLevel level, std::string message) {
  LogRecord record{level,
                   std::move(message),
                   diagnosis.reason,
                   {{"REASON", std::string(name_of(diagnosis.reason))},
                    {"SEVERITY", std::string(name_of(diagnosis.severity))},
                    {"RUNTIME", diagnosis.runtime},
                    {"CULPRIT_UNIT", diagnosis.unit},
                    {"CULPRIT_PID", diagnosis.pid > 0 ? cat(diagnosis.pid) : ""},
                    {"POD", diagnosis.pod},
                    {"CONTAINER", diagnosis.container},
                    {"CULPRIT_PATH", diagnosis.path},
                    {"REMEDY", diagnosis.remedy}}};
  std::erase_if(record.fields, [](const auto& field) { return field.second.empty(); });
  return record;
}

LogRecord record_about(const Incident& incident, LogLevel level, std::string_view event) {
  LogRecord record = record_about(incident.diagnosis, level, cat("Incident ", incident.id, " ", event));
  record.fields["INCIDENT"] = incident.id;
  record.fields["OUTCOME"] = name_of(incident.outcome);
  return record;
}

std::string headline(const Diagnosis& diagnosis) {
  return cat(name_of(diagnosis.reason), ": ", diagnosis.message,
             diagnosis.cause.empty() ? "" : cat(" (", diagnosis.cause, ")"));
}

std::string summarize(const Incident& incident) {
  const Diagnosis& diagnosis = incident.diagnosis;
  std::vector<std::string> tried;
  tried.reserve(incident.actions.size());
  for (const ActionRecord& record : incident.actions) {
    tried.push_back(cat(record.action, " ", name_of(record.result), " (", record.detail, ")"));
  }
  std::vector<std::string> parts{headline(diagnosis),
                                 cat("First failure: ", format_utc(incident.first_failure))};
  if (!diagnosis.evidence.empty()) parts.push_back(cat("Evidence: ", join(diagnosis.evidence, "; ")));
  std::vector<std::string> victims;
  victims.reserve(incident.victims.size());
  for (const Victim& victim : incident.victims)
    victims.push_back(victim.pod.empty() ? victim.subject : victim.pod);
  if (!victims.empty())
    parts.push_back(cat(count_of(incident.victim_count, "victim"), ": ", shorten(join(victims, ", "), 500)));
  parts.push_back(cat("Tried: ", tried.empty() ? "nothing" : join(tried, "; ")));
  if (incident.escalated) parts.push_back(cat("Escalated because ", incident.escalation_cause));
  parts.push_back(cat("Remedy: ", diagnosis.remedy));
  return join(parts, ". ");
}

}  // namespace watchdog
