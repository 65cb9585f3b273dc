#include "remediation/context.h"

#include <algorithm>

#include "base/text.h"
#include "remediation/gate.h"

namespace watchdog {

Incident* RemediationContext::find_incident(std::string_view id) {
  for (Incident& incident : keeper.state().incidents) {
    if (incident.id == id) return &incident;
  }
  return nullptr;
}

void RemediationContext::record(Incident& incident, ActionRecord record) {
  constexpr std::size_t max_records = 60;
  std::vector<ActionRecord>& records = incident.actions;
  record.detail = shorten(record.detail, 500);
  const auto last = std::find_if(records.rbegin(), records.rend(), [&record](const ActionRecord& other) {
    return other.action == record.action && other.escalation == record.escalation;
  });
  const bool did_nothing = record.result == ActionResult::held || record.result == ActionResult::observed;
  if (did_nothing && last != records.rend() && last->result == record.result &&
      last->predicted == record.predicted && last->allowed_by.empty() && record.allowed_by.empty()) {
    last->detail = record.detail;
    return;
  }

  const LogLevel level = record.result == ActionResult::failed ? LogLevel::error : LogLevel::notice;
  LogRecord& entry = log.emplace_back(record_about(
      incident, level, cat("action ", record.action, " ", name_of(record.result), ": ", record.detail)));
  if (!record.allowed_by.empty()) entry.fields["ALLOWED_BY"] = record.allowed_by;
  entry.fields["ACTION"] = record.action;
  entry.fields["RESULT"] = name_of(record.result);
  if (const std::optional<Step> step = parse_step(record.action))
    count(cat("actions/", name_of(step->action), "/", name_of(record.result)));

  // Only what may repeat is dropped: the other records are how a step knows that it has had its one turn.
  if (records.size() >= max_records) {
    const auto oldest = std::find_if(records.begin(), records.end(), [](const ActionRecord& other) {
      const Action action = parse_step(other.action).value_or(Step{}).action;
      return !other.escalation && may_repeat(action);
    });
    if (oldest != records.end()) records.erase(oldest);
  }
  records.push_back(std::move(record));
  keeper.changed();
}

void RemediationContext::attach(Context& context, const Incident& incident, WallTime time,
                                const std::string& content) {
  const SaveAttachment request{cat(incident.id, "-", incident.actions.size()),
                               cat(summarize(incident), "\n\n", content)};
  context.ask(request, "", 30s,
              [this, id = incident.id, time](Context& later, const Result<std::string>& path) {
                Incident* own = find_incident(id);
                if (!path)
                  later.log(LogLevel::warning,
                            cat("Cannot save the dump of incident ", id, ": ", path.error().message));
                if (!path || own == nullptr) return;
                for (ActionRecord& record : own->actions) {
                  if (record.time == time && record.action == name_of(Action::dump))
                    record.attachment = *path;
                }
                keeper.changed();
              });
}

std::string RemediationContext::pause_reason(const Context& context) const {
  return why_paused(keeper.state(), context.node, context.now);
}

}  // namespace watchdog
