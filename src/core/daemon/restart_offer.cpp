#include "core/daemon/restart_offer.h"

#include <algorithm>

#include "base/text.h"
#include "core/repairs.h"

namespace watchdog {
namespace {

std::string why_docker_loses_containers(const Runtime& docker) {
  if (docker.live_restore == true && docker.live_restore_configured != false) return "";
  const std::vector<Container>& containers = docker.inventory.containers;
  const auto listed = std::count_if(containers.begin(), containers.end(), [](const Container& container) {
    return container.state == ContainerState::running || container.state == ContainerState::paused;
  });
  const auto running = std::max<std::int64_t>(listed, docker.live_tasks.value_or(0));
  const bool counted = docker.listed_at || docker.live_tasks;
  if (counted && running == 0) return "";
  const bool known = docker.live_restore || docker.live_restore_configured == false;
  return cat(docker.name, known ? " has live-restore off" : " is not known to have live-restore on", ", so ",
             counted ? count_of(static_cast<std::size_t>(running), "running container") : "its containers",
             " would stop");
}

std::string why_tied_units_suffer(const NodeView& node, const std::string& own, const UnitState& unit) {
  for (const std::string& tied : unit.tied) {
    if (tied.ends_with(".socket") || (node.kubelet && !node.kubelet->embedded && node.kubelet->unit == tied))
      continue;
    const auto runtime = std::find_if(node.runtimes.begin(), node.runtimes.end(),
                                      [&tied](const Runtime& other) { return other.unit == tied; });
    const bool known = runtime != node.runtimes.end();
    if (known && runtime->endpoint.kind == RuntimeKind::cri_dockerd) continue;
    const std::string harm = known && runtime->endpoint.kind == RuntimeKind::docker
                                 ? why_docker_loses_containers(*runtime)
                                 : "it would stop too";
    if (!harm.empty()) return cat(tied, " is bound to ", own, ", and ", harm);
  }
  return "";
}

std::string why_disruptive(const NodeView& node, const Runtime& runtime, const UnitState& unit) {
  if (!runtime.own_main_process) return cat("the main process of ", runtime.unit, " is not ", runtime.name);
  const bool kills_its_cgroup = unit.kill_mode != "process" && unit.kill_mode != "none";
  if (kills_its_cgroup && unit.other_processes > 0 && runtime.endpoint.kind != RuntimeKind::cri_dockerd) {
    return cat(runtime.unit, " has KillMode=", unit.kill_mode, ", which takes its shims along");
  }
  if (!runtime.stuck_shims.empty()) {
    return cat("an unresponsive shim would block the start and has to be killed: ",
               runtime.stuck_shims.front().description);
  }
  if (runtime.endpoint.kind == RuntimeKind::docker) {
    if (std::string harm = why_docker_loses_containers(runtime); !harm.empty()) return harm;
  }
  return why_tied_units_suffer(node, runtime.unit, unit);
}

void add_common_objections(Offer& offer, const NodeView& node, const std::string& daemon,
                           const UnitState& unit) {
  const UnitPhase phase = phase_of(unit);
  offer.due = unit.job.empty() && !unit.system_stopping &&
              (phase == UnitPhase::running || phase == UnitPhase::crashed);
  hold_for_shortage(node, daemon, offer);
  if (const std::string why = why_not_restartable(unit); !why.empty())
    offer.hold = cat(offer.unit, ' ', why, ", so systemd would not start it again");
  if (unit.main_traced) offer.hold = cat(daemon, " is under a debugger");
}

}  // namespace

Offer offer_runtime_restart(const Context& context, const Runtime& runtime, const UnitState& unit) {
  std::vector<ProcessId> shims;
  shims.reserve(runtime.stuck_shims.size());
  for (const StuckShim& shim : runtime.stuck_shims) {
    // One that must never be killed comes with no pid.
    if (shim.process.pid != 0) shims.push_back(shim.process);
  }
  Offer offer = offer_restart(context.policy, runtime.unit, unit.main, std::move(shims));
  offer.disruptive = why_disruptive(context.node, runtime, unit);
  if (runtime.most_shims_stuck) {
    offer.hold =
        "most of its shims are stuck too, so the cause lies elsewhere and the start could not finish";
  }
  add_common_objections(offer, context.node, runtime.name, unit);
  if (runtime.shims_pending) offer.due = false;
  return offer;
}

Offer offer_kubelet_restart(const Context& context, const Kubelet& kubelet, const UnitState& unit) {
  Offer offer = offer_restart(context.policy, kubelet.unit, unit.main);
  const auto& runtimes = context.node.runtimes;
  const bool hosts_runtime =
      std::any_of(runtimes.begin(), runtimes.end(),
                  [&kubelet](const Runtime& runtime) { return runtime.unit == kubelet.unit; });
  const bool supervised = kubelet.process.pid != 0 && unit.main.pid != 0 && unit.main != kubelet.process;
  offer.disruptive = kubelet.embedded || hosts_runtime || supervised
                         ? cat(kubelet.unit, " runs more than the kubelet")
                         : why_tied_units_suffer(context.node, kubelet.unit, unit);
  add_common_objections(offer, context.node, "kubelet", unit);
  return offer;
}

}  // namespace watchdog
