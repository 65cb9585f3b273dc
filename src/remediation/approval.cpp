#include "remediation/approval.h"

#include <algorithm>

#include "base/text.h"
#include "engine/repairs.h"

namespace watchdog {
namespace {

Error refusal(std::string why, const std::string& remedy = "") {
  return {ErrorKind::failed, remedy.empty() ? std::move(why) : cat(why, "\nremedy: ", remedy)};
}

std::string harm_of(const PlannedAction& action) {
  const ProposedAction& proposal = action.proposal;
  if (action.step.action == Action::reboot) return "everything on the node stops";
  std::vector<std::string> harms;
  if (!proposal.disruptive.empty()) harms.push_back(proposal.disruptive);
  if (action.step.action == Action::kill) {
    const bool alone = proposal.job.kind == KillRequest::kind;
    harms.push_back(cat("pid ", action.pid, " ends at once",
                        alone ? "" : ", with any other hung call in the incident's evidence"));
  }
  if (proposal.risky) harms.emplace_back("data may be lost, or this repair is untried on this runtime");
  return harms.empty() ? "no container is expected to stop" : join(harms, "; ");
}

// A proposal names only its first harm, so this errs on the side of too many.
std::vector<std::string> containers_at_risk(const PlannedAction& action, const Finding& finding,
                                            const NodeView& node) {
  const Action kind = action.step.action;
  std::vector<std::string> names;
  if (kind != Action::reboot && action.proposal.disruptive.empty()) return names;
  for (const Runtime& runtime : node.runtimes) {
    const Runtime* lower = node.find_runtime(runtime.depends_on);
    const std::string& unit = action.proposal.unit;
    const bool all = kind == Action::reboot ||
                     (kind == Action::restart && (runtime.unit == unit || (lower && lower->unit == unit)));
    for (const Container& it : runtime.inventory.containers) {
      const bool named = it.id == finding.container || (!it.pod_uid.empty() && it.pod_uid == finding.pod_uid);
      if ((all || named) && (it.state == ContainerState::running || it.state == ContainerState::paused))
        names.push_back(cat(it.pod, it.pod.empty() ? "" : "/", it.name.empty() ? it.id : it.name));
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

Result<HeldRepair> find_held_repair(std::span<const Step> steps, const Finding& finding,
                                    const Incident& incident, const State& state, const Context& context) {
  const std::optional<NextStep> next =
      find_next_step(steps, finding, incident, state, context.policy, context.now);
  if (!next) return refusal("its rule has no repair for it", finding.remedy);
  const auto& [action, decision] = *next;
  if (!decision.approvable && decision.withholds()) {
    return refusal(cat("to ", action.description, " cannot help or is unsafe, because ", decision.why),
                   decision.remedy.empty() ? finding.remedy : decision.remedy);
  }
  if (action.budget.observing)
    return refusal("observe mode makes no repair", "set Mode=repair, and reload the service");
  if (const std::string pause = why_paused(state, context.node, context.now); !pause.empty())
    return refusal(pause, "end the pause");
  if (!action.proposal.due) return Error{ErrorKind::unavailable, "its repair is not due yet"};
  if (!decision.withholds())
    return refusal(cat("nothing is held: the service is about to ", action.description));
  return HeldRepair{action.description, scope_of(action), decision.why, harm_of(action),
                    containers_at_risk(action, finding, context.node)};
}

}  // namespace watchdog
