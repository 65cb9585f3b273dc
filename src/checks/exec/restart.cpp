#include "checks/exec/restart.h"

#include <algorithm>

#include "checks/exec/reasons.h"
#include "checks/list/restart.h"

namespace watchdog::exec {
namespace {

bool wants_restart(const Context& context, const Runtime& runtime) {
  if (context.once || runtime.unit.empty()) return false;
  const std::vector<Step> steps = context.policy.rule(reasons::ExecTimeout).actions;
  return std::any_of(steps.begin(), steps.end(),
                     [](const Step& step) { return step.action == Action::restart; });
}

}  // namespace

void Restarts::follow(Context& context, const Runtime& runtime, bool timing_out) {
  Unit& unit = units_[runtime.name];
  if (!timing_out || !wants_restart(context, runtime)) return unit.state.reset();
  if (!unit.cadence.begin(context, 2s)) return;
  context.ask(UnitProbe{runtime.unit}, runtime.unit, 5s, [&unit](Context&, const Result<UnitState>& state) {
    unit.cadence.finish();
    unit.state = state ? std::optional(*state) : std::nullopt;
  });
}

void Restarts::proposal(const Context& context, const Runtime& runtime, Finding& finding) const {
  if (!wants_restart(context, runtime)) return;
  finding.unit = runtime.unit;
  const auto unit = units_.find(runtime.name);
  if (unit == units_.end() || !unit->second.state) {
    finding.proposals.push_back({.action = Action::restart, .unit = runtime.unit, .due = false});
  } else {
    finding.proposals.push_back(propose_runtime_restart(context, runtime, *unit->second.state));
  }
}

}  // namespace watchdog::exec
