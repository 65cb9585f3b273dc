#include "outputs/json_view.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "engine/engine.h"
#include "engine/keys.h"
#include "policy/show.h"
#include "remediation/prediction.h"

namespace watchdog {
namespace {

template <class Values, class ToJson>
Json array_of(const Values& values, ToJson to_json) {
  Json array = Json::array();
  for (const auto& value : values) array.push(to_json(value));
  return array;
}

// For a Finding or a Diagnosis.
template <class About>
void add_diagnosis(Json& json, const About& about, bool with_evidence) {
  json.set("reason", name_of(about.reason)).set("severity", name_of(about.severity));
  json.set_unless_empty("runtime", about.runtime).set_unless_empty("unit", about.unit);
  json.set_unless_empty("pod", about.pod).set_unless_empty("pod_uid", about.pod_uid);
  json.set_unless_empty("container", about.container).set_unless_empty("path", about.path);
  if (about.pid > 0) json.set("pid", about.pid);
  json.set("message", about.message).set_unless_empty("cause", about.cause).set("remedy", about.remedy);
  if (with_evidence && !about.evidence.empty()) json.set("evidence", Json::array_of(about.evidence));
}

void add_prediction(Json& json, const Prediction& prediction) {
  json.set("would", prediction.would).set_unless_empty("would_action", prediction.action);
  json.set("would_cause", prediction.cause).set_unless_empty("would_remedy", prediction.remedy);
}

Json check_json(const CheckStatus& status) {
  Json json = Json::object().set("name", name_of(status.check)).set_unless_empty("runtime", status.runtime);
  json.set("verdict", name_of(status.verdict));
  if (status.latency) json.set("latency_ms", std::round(to_seconds(*status.latency) * 1e4) / 10);
  if (status.streak > 0) json.set("streak", status.streak);
  if (status.idle) json.set("idle", true);
  return json.set_unless_empty("detail", status.detail);
}

Json action_json(const ActionRecord& record) {
  Json json = Json::object().set("action", record.action).set("result", name_of(record.result));
  json.set("time", format_utc(record.time))
      .set_unless_empty("detail", record.detail)
      .set_unless_empty("file", record.attachment);
  if (record.escalation) json.set("escalation", true);
  if (record.predicted) json.set("predicted", true);
  return json.set_unless_empty("allowed_by", record.allowed_by);
}

Json approval_json(const Approval& approval, const std::optional<ActionRecord>& attempt) {
  Json json = Json::object().set("action", approval.action).set("user", approval.user);
  const bool running = attempt && !attempt->allowed_by.empty();
  return json.set("time", format_utc(approval.time))
      .set("state", running         ? "running"
                    : approval.used ? "used"
                                    : "unused");
}

Json victim_json(const Victim& victim) {
  Json json = Json::object().set("reason", name_of(victim.reason)).set("subject", victim.subject);
  json.set_unless_empty("pod", victim.pod).set_unless_empty("pod_uid", victim.pod_uid);
  return json.set("message", victim.message);
}

Json alert_json(const AlertRecord& record) {
  Json json = Json::object().set("name", record.alert).set("event", name_of(record.event));
  return json.set("result", name_of(record.result)).set("time", format_utc(record.time));
}

Json incident_json(const Incident& incident, bool with_evidence) {
  Json json = Json::object().set("id", incident.id);
  add_diagnosis(json, incident.diagnosis, with_evidence);
  json.set("outcome", name_of(incident.outcome));
  if (incident.drill) json.set("drill", true);
  json.set("first_failure", format_utc(incident.first_failure)).set("opened", format_utc(incident.opened));
  if (incident.escalated)
    json.set("escalated", format_utc(*incident.escalated)).set("escalation_cause", incident.escalation_cause);
  if (incident.ended) {
    json.set("ended", format_utc(*incident.ended)).set("proof", incident.proof);
    json.set("duration_seconds", std::max<std::int64_t>((*incident.ended - incident.first_failure) / 1s, 0));
  }
  if (!incident.alerts.empty()) json.set("alerts", array_of(incident.alerts, alert_json));
  if (incident.approval) json.set("approval", approval_json(*incident.approval, incident.attempt));
  if (!incident.victims.empty())
    json.set("victims", array_of(incident.victims, victim_json)).set("victim_count", incident.victim_count);
  return json.set("actions", array_of(incident.actions, action_json));
}

Json budget_json(const BudgetUse& use) {
  Json json = Json::object().set("name", use.name).set("used", use.used).set("limit", use.limit);
  json.set("window_seconds", use.window / 1s);
  if (use.refills_in && use.limit > 0) json.set("refills_in_seconds", *use.refills_in / 1s);
  if (use.lost_for) json.set("disruptive_refills_in_seconds", *use.lost_for / 1s);
  return json;
}

Json gap_json(const Gap& gap) {
  return Json::object().set("kind", gap.kind).set("message", gap.message).set("remedy", gap.remedy);
}

}  // namespace

Json report_json(const Report& report, bool with_evidence,
                 const std::function<Prediction(const Finding&)>& predict) {
  Json findings = Json::array();
  for (const Severity severity : {Severity::critical, Severity::warning}) {
    for (const Finding& finding : report.findings) {
      if (finding.severity != severity) continue;
      Json json;
      add_diagnosis(json, finding, with_evidence);
      if (finding.cause_reason) json.set("cause_reason", name_of(*finding.cause_reason));
      if (predict) add_prediction(json, predict(finding));
      findings.push(std::move(json));
    }
  }
  Json json = Json::object().set("verdict", name_of(overall_verdict(report)));
  json.set("checks", array_of(report.checks, check_json)).set("findings", std::move(findings));
  return json.set("gaps", array_of(report.gaps, gap_json));
}

Json status_json(const Engine& engine, const ServiceFacts& facts, Time now, bool with_evidence) {
  Json json = report_json(engine.report(), with_evidence);
  json.set("mode", engine.current_policy().text(keys::mode))
      .set("uptime_seconds", (now - facts.started) / 1s);
  json.set_unless_empty("paused", engine.pause_reason());
  if (const std::optional<Time>& until = engine.state().paused_until; until > now) {
    json.set("paused_seconds", (*until - now) / 1s).set_unless_empty("pause_user", engine.state().pause_user);
    json.set_unless_empty("pause_reason", engine.state().pause_reason);
  }

  const std::map<std::string, std::string> reasons = engine.holds();
  Json holds = Json::array();
  Json open = Json::array();
  for (const Incident& incident : engine.state().incidents) {
    if (incident.ended) continue;
    open.push(incident_json(incident, with_evidence));
    if (const auto hold = reasons.find(incident.id); hold != reasons.end()) {
      holds.push(Json::object()
                     .set("incident", incident.id)
                     .set("reason", name_of(incident.diagnosis.reason))
                     .set("why", hold->second)
                     .set("allowable", static_cast<bool>(engine.held_repair(incident))));
    }
  }
  json.set("holds", std::move(holds))
      .set("incidents", std::move(open))
      .set("budgets", engine.loaded() ? array_of(engine.budgets(), budget_json) : Json::array());
  json.set("policy_files", Json::array_of(facts.policy_files));
  if (with_evidence) json.set("policy_digest", policy_digest(engine.current_policy()));
  // The error quotes the policy, which may hold a token.
  if (!facts.policy_error.empty())
    json.set("policy_error", with_evidence ? facts.policy_error : "only root is shown why");
  std::string state_error =
      engine.loaded() ? engine.keeper().problem()
                      : "the saved state is still being read, so the pause and the budgets are not known";
  for (const Gap& gap : engine.report().gaps) {
    if (state_error.empty() && gap.kind.starts_with("state-")) state_error = gap.message;
  }
  json.set_unless_empty("state_error", state_error);
  if (facts.stuck_workers > 0) json.set("stuck_workers", facts.stuck_workers);
  return json;
}

Json incidents_json(const std::vector<Incident>& incidents, bool with_evidence) {
  return array_of(incidents,
                  [&](const Incident& incident) { return incident_json(incident, with_evidence); });
}

std::string status_line(const Engine& engine, const ServiceFacts& facts) {
  std::vector<std::string> runtimes;
  for (const Runtime& runtime : engine.view().runtimes) runtimes.push_back(runtime.name);
  std::set<std::string> reasons;
  for (const Finding& finding : engine.report().findings) reasons.emplace(name_of(finding.reason));
  std::vector<std::string> parts{
      cat(name_of(overall_verdict(engine.report())), reasons.empty() ? "" : ": ",
          join({reasons.begin(), reasons.end()}, ", ")),
      cat("watching ", runtimes.empty() ? "no runtime yet" : join(runtimes, ", "))};
  if (engine.current_policy().observing()) parts.emplace_back("observing only");
  if (!engine.pause_reason().empty()) parts.emplace_back("repairs paused");
  if (!engine.holds().empty()) parts.emplace_back("a repair is held");
  if (!facts.policy_error.empty()) parts.emplace_back("the new policy was refused");
  if (!engine.report().gaps.empty()) parts.push_back(count_of(engine.report().gaps.size(), "gap"));
  return printable(join(parts, "; "));
}

}  // namespace watchdog
