#include "checks/kubelet/outage.h"

#include "base/text.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/restart.h"
#include "checks/pods/causes.h"
#include "engine/repairs.h"

namespace watchdog::kubelet {

const Finding* find_kubelet_outage(const Context& context) {
  return pods::find_critical(context, {reasons::KubeletUnresponsive, reasons::KubeletDown,
                                       reasons::KubeletCrashLooping, reasons::KubeletDisconnected});
}

std::string find_runtime_trouble(const Context& context) {
  if (const Finding* outage = pods::find_runtime_outage(context)) return outage->message;
  const Runtime* runtime = kubelet_runtime(context.node);
  if (runtime == nullptr || runtime->health == Health::answering || runtime->health == Health::unknown)
    return {};
  return cat(runtime->name, runtime->health == Health::stopped ? " is stopped" : " does not answer");
}

ProposedAction& propose_repairs(const Context& context, const Kubelet& kubelet, const UnitState& unit,
                                Finding& finding) {
  if (unit.main.pid > 0) finding.proposals.push_back(propose_dump({.process = unit.main}));
  ProposedAction& restart = finding.proposals.emplace_back(propose_kubelet_restart(context, kubelet, unit));
  const Runtime* runtime = kubelet_runtime(context.node);
  if (runtime != nullptr && runtime->health == Health::unknown)
    restart.hold = "the runtime's health is unknown";
  return restart;
}

Finding frozen_finding(const Context& context, const Kubelet& kubelet, const UnitState& unit) {
  Finding finding =
      make_finding(reasons::KubeletUnresponsive, "daemon/kubelet", "the kubelet's /healthz does not answer",
                   "restart " + (kubelet.unit.empty() ? "the kubelet" : kubelet.unit));
  finding.unit = kubelet.unit;
  finding.pid = unit.main.pid == 0 || kubelet.embedded ? kubelet.process.pid : unit.main.pid;
  if (!kubelet.unit.empty()) finding.cause = propose_repairs(context, kubelet, unit, finding).hold;
  return finding;
}

}  // namespace watchdog::kubelet
