#include "remediation/prediction.h"

#include <algorithm>

#include "base/text.h"
#include "remediation/timeline.h"

namespace watchdog {
namespace {

Incident incident_for(const Finding& finding, const State& state, Time now) {
  for (const Incident& incident : state.incidents) {
    if (!incident.ended && incident.subject == finding.subject && (finding.drill || !incident.drill))
      return incident;
  }
  return {.subject = finding.subject,
          .diagnosis = diagnosis_of(finding),
          .opened = WallTime::max(),
          .opened_at = now,
          .drill = finding.drill};
}

Prediction predict_nothing(const Finding& finding, const Rule& rule) {
  Prediction nothing{.would = "nothing", .cause = finding.escalate_now};
  for (const ProposedAction& proposal : finding.proposals) {
    if (proposal.action == Action::dump || !proposal.hold.empty() ||
        std::ranges::count(rule.actions, Step{proposal.action}) > 0)
      continue;
    const std::string key = cat("Actions= in [Rule ", name_of(finding.reason), "]");
    nothing.cause = cat(key, " has no ", name_of(proposal.action));
    nothing.remedy = cat("add ", name_of(proposal.action), " to ", key);
    break;
  }
  if (nothing.cause.empty())
    nothing.cause = finding.severity == Severity::warning ? "it is only a warning" : "no repair applies";
  return nothing;
}

}  // namespace

Prediction predict(const Finding& finding, const Policy& policy, const State& state, const NodeView& node,
                   Time now) {
  const Rule rule = policy.rule(finding.reason);
  const std::optional<NextStep> next =
      find_next_step(rule.actions, finding, incident_for(finding, state, now), state, policy, now);
  if (!next || !calls_for_incident(finding, policy)) return predict_nothing(finding, rule);
  const auto& [action, decision] = *next;
  if (const std::string pause = why_paused(state, node, now); !pause.empty()) {
    return {"hold", action.description, pause,
            state.paused_until > now ? "run `runtime-watchdog resume`" : "remove the node's annotation"};
  }
  if (decision.withholds()) return {"hold", action.description, decision.why, decision.remedy};
  // A proposal with no job only keeps the later steps waiting.
  if (!action.proposal.due && action.proposal.job.kind.empty()) {
    return {.would = "nothing",
            .cause = finding.escalate_now.empty() ? "it is too early for a repair" : finding.escalate_now};
  }
  if (rule.observe) {
    const std::string section =
        policy.observing() ? "[Watchdog]" : cat("[Rule ", name_of(finding.reason), "]");
    return {"observe", action.description, cat(section, " has Mode=observe"),
            cat("set Mode=repair in ", section)};
  }
  return {name_of(action.step), action.description,
          decision.why.empty() ? "nothing speaks against it" : decision.why, "", decision.backoff};
}

std::string describe(const Prediction& prediction) {
  if (prediction.would == "nothing") return cat("would do nothing, because ", prediction.cause);
  if (prediction.would == "hold") return cat("would hold, because ", prediction.cause);
  if (prediction.would != "observe") return cat("would ", prediction.action);
  return cat("would only observe, because ", prediction.cause, "; repair mode would ", prediction.action);
}

}  // namespace watchdog
