#include "checks/list/restart_gaps.h"

#include <algorithm>

#include "checks/kubelet/reasons.h"
#include "checks/list/restart.h"

namespace watchdog {

void RestartGaps::advance(Context& context) {
  for (const Runtime& runtime : context.node.runtimes)
    read(context, runtime.name, runtime.unit, runtime.process);
  if (const std::optional<Kubelet>& kubelet = context.node.kubelet)
    read(context, "kubelet", kubelet->unit, kubelet->process);
}

void RestartGaps::read(Context& context, const std::string& name, const std::string& unit_name,
                       ProcessId daemon) {
  Unit& unit = units_[name];
  if (unit_name.empty()) {
    unit.state = UnitState{};
    return;
  }
  if (std::exchange(unit.daemon, daemon) != daemon) {
    unit.state.reset();
    unit.cadence.hurry();
  }
  if (!unit.cadence.begin(context, 1min)) return;
  context.ask(UnitProbe{unit_name}, unit_name, 5s, [&unit](Context& /*later*/, Result<UnitState> state) {
    unit.cadence.finish();
    unit.state = std::move(state);
  });
}

void RestartGaps::report(const Context& context, Report& report) const {
  const auto add = [&](const std::string& name, const auto& daemon) {
    const auto unit = units_.find(name);
    if (unit == units_.end() || !unit->second.state) return;
    if (std::optional<Gap> gap = find_restart_gap(context, daemon, *unit->second.state))
      report.gaps.push_back(std::move(*gap));
  };
  for (const Runtime& runtime : context.node.runtimes) add(runtime.name, runtime);
  const std::optional<Kubelet>& kubelet = context.node.kubelet;
  if (kubelet && kubelet->process.pid != 0 && context.settings(checks::kubelet).enabled)
    add("kubelet", *kubelet);
}

bool RestartGaps::settled() const {
  return std::ranges::none_of(units_, [](const auto& entry) { return entry.second.cadence.running(); });
}

}  // namespace watchdog
