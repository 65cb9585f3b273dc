#include "checks/list/restart.h"

#include <algorithm>

#include "base/text.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "engine/repairs.h"

namespace watchdog {
namespace {

// An obstacle that stops the restart whatever the policy says, and one that makes it disruptive.
struct Obstacles {
  Obstacle hold;
  Obstacle disruptive;
};

Obstacle why_docker_loses_containers(const Runtime& docker) {
  if (docker.live_restore == true && docker.live_restore_configured != false) {
    if (docker.removed_at_start == 0) return {};
    return {cat("Docker before 24.0.8 would remove ",
                count_of(static_cast<std::size_t>(docker.removed_at_start), "running `--rm` container")),
            "upgrade Docker"};
  }
  const std::vector<Container>& containers = docker.inventory.containers;
  const auto listed = std::ranges::count_if(containers, [](const Container& container) {
    return container.state == ContainerState::running || container.state == ContainerState::paused;
  });
  const auto running = std::max<std::int64_t>(listed, docker.live_tasks.value_or(0));
  const bool counted = docker.listed_at || docker.live_tasks;
  if (counted && running == 0) return {};
  const bool known = docker.live_restore || docker.live_restore_configured == false;
  return {cat(docker.name, known ? " has live-restore off" : " is not known to have live-restore on", ", so ",
              counted ? count_of(static_cast<std::size_t>(running), "running container") : "its containers",
              " would stop"),
          "set \"live-restore\": true in daemon.json and reload Docker"};
}

Obstacle why_tied_units_suffer(const NodeView& node, const std::string& own, const UnitState& unit) {
  for (const std::string& tied : unit.tied) {
    if (tied.ends_with(".socket") || (node.kubelet && !node.kubelet->embedded && node.kubelet->unit == tied))
      continue;
    const auto runtime =
        std::ranges::find_if(node.runtimes, [&tied](const Runtime& other) { return other.unit == tied; });
    const bool known = runtime != node.runtimes.end();
    if (known && runtime->endpoint.kind == RuntimeKind::cri_dockerd) continue;
    const Obstacle harm = known && runtime->endpoint.kind == RuntimeKind::docker
                              ? why_docker_loses_containers(*runtime)
                              : Obstacle{"it would stop too", cat("have ", tied, " use Wants= instead")};
    if (!harm.why.empty()) return {cat(tied, " is bound to ", own, ", and ", harm.why), harm.remedy};
  }
  return {};
}

Obstacle why_disruptive(const NodeView& node, const Runtime& runtime, const UnitState& unit) {
  if (!runtime.own_main_process) return {cat("the main process of ", runtime.unit, " is not ", runtime.name)};
  const bool kills_its_cgroup = unit.kill_mode != "process" && unit.kill_mode != "none";
  if (kills_its_cgroup && unit.other_processes > 0 && runtime.endpoint.kind != RuntimeKind::cri_dockerd) {
    return {cat(runtime.unit, " has KillMode=", unit.kill_mode, ", which takes its ",
                runtime.endpoint.kind == RuntimeKind::crio ? "conmon processes" : "shims", " along"),
            cat("set KillMode=process in ", runtime.unit)};
  }
  if (runtime.endpoint.kind == RuntimeKind::crio && unit.main.pid != 0)
    return {cat("once killed, ", runtime.name, " checks its storage, and may repair or wipe it")};
  if (!runtime.stuck_shims.empty()) {
    return {cat("an unresponsive shim would block the start and has to be killed: ",
                runtime.stuck_shims.front().description),
            "stop the pod or container of that shim"};
  }
  if (runtime.endpoint.kind == RuntimeKind::docker) {
    if (Obstacle harm = why_docker_loses_containers(runtime); !harm.why.empty()) return harm;
  }
  return why_tied_units_suffer(node, runtime.unit, unit);
}

// In the order of why_not_restartable().
std::string how_to_make_restartable(const std::string& name, const UnitState& unit) {
  if (unit.load_state == "masked") return cat("run `systemctl unmask ", name, "`");
  if (unit.load_state != "loaded")
    return cat("correct its unit file; `systemctl status ", name, "` says what is wrong");
  if (!unit.missing_program.empty()) return cat("install ", unit.missing_program, " again");
  if (unit.frozen) return cat("run `systemctl thaw ", name, "`");
  return cat("remove that setting; `systemctl cat ", name, "` shows where it is");
}

Obstacle why_held(const std::string& daemon, const std::string& name, const UnitState& unit) {
  if (unit.main_traced) return {cat(daemon, " is under a debugger"), "detach the debugger"};
  const std::string why = why_not_restartable(unit);
  if (why.empty()) return {};
  return {cat(name, ' ', why, ", so systemd would not start it again"), how_to_make_restartable(name, unit)};
}

Obstacles find_obstacles(const NodeView& node, const Runtime& runtime, const UnitState& unit) {
  Obstacles found{why_held(runtime.name, runtime.unit, unit), why_disruptive(node, runtime, unit)};
  if (found.hold.why.empty() && runtime.most_shims_stuck) {
    found.hold = {
        "most of its shims are stuck too, so the cause lies elsewhere and the start could not finish",
        "look for a dead disk or mount that they all wait for"};
  }
  return found;
}

Obstacles find_obstacles(const NodeView& node, const Kubelet& kubelet, const UnitState& unit) {
  const bool hosts_runtime = std::ranges::any_of(
      node.runtimes, [&kubelet](const Runtime& runtime) { return runtime.unit == kubelet.unit; });
  const bool supervised = kubelet.process.pid != 0 && unit.main.pid != 0 && unit.main != kubelet.process;
  return {why_held("kubelet", kubelet.unit, unit),
          kubelet.embedded || hosts_runtime || supervised
              ? Obstacle{cat(kubelet.unit, " runs more than the kubelet")}
              : why_tied_units_suffer(node, kubelet.unit, unit)};
}

void add_obstacles(ProposedAction& proposal, const NodeView& node, const std::string& daemon,
                   const UnitState& unit, const Obstacles& obstacles) {
  const UnitPhase phase = phase_of(unit);
  proposal.due = unit.job.empty() && !unit.system_stopping &&
                 (phase == UnitPhase::running || phase == UnitPhase::crashed);
  proposal.disruptive = obstacles.disruptive.why;
  proposal.remedy = obstacles.disruptive.remedy;
  hold_for_shortage(node, daemon, proposal);
  if (!proposal.hold.empty()) proposal.remedy = "end that shortage; `runtime-watchdog check` says more";
  if (obstacles.hold.why.empty()) return;
  proposal.hold = obstacles.hold.why;
  proposal.remedy = obstacles.hold.remedy;
}

template <class Daemon>
std::optional<Gap> find_gap(const Context& context, const Reason& reason, const std::string& name,
                            const Daemon& daemon, const Result<UnitState>& unit) {
  const Rule rule = context.policy.rule(reason);
  if (std::ranges::count(rule.actions, Step{Action::restart}) == 0) return std::nullopt;
  const auto gap = [&name](const Obstacle& obstacle) {
    return Gap{"cannot-restart", cat(name, " would not be restarted if it froze: ", obstacle.why),
               obstacle.remedy};
  };
  const std::string runtime = reason == reasons::KubeletUnresponsive ? "" : name;
  if (const Obstacle unknown = why_unit_is_unknown(runtime, daemon.unit, unit); !unknown.why.empty())
    return gap(unknown);
  // With no process, there is nothing that could freeze.
  if (phase_of(*unit) == UnitPhase::stopped || (unit->main.pid == 0 && daemon.process.pid == 0))
    return std::nullopt;
  const auto [hold, disruptive] = find_obstacles(context.node, daemon, *unit);
  if (!hold.why.empty()) return gap(hold);
  if (disruptive.why.empty() || rule.disruptive_after < forever) return std::nullopt;
  return gap({cat("that is disruptive, since ", disruptive.why),
              cat(disruptive.remedy, disruptive.remedy.empty() ? "" : ", or ",
                  "allow it with DisruptiveAfterSec= in [Rule ", name_of(reason), "]")});
}

}  // namespace

Obstacle why_unit_is_unknown(const std::string& runtime, const std::string& name,
                             const Result<UnitState>& unit) {
  if (name.empty()) {
    return {"no systemd service owns it",
            runtime.empty()
                ? "run it as a service"
                : cat("run it as a service, or name its service with Unit= in [Runtime ", runtime, "]")};
  }
  if (unit) return {};
  return {cat("the state of ", name, " cannot be read: ", unit.error().message),
          cat("see whether `systemctl status ", name, "` answers")};
}

ProposedAction propose_runtime_restart(const Context& context, const Runtime& runtime,
                                       const UnitState& unit) {
  std::vector<ProcessId> shims;
  shims.reserve(runtime.stuck_shims.size());
  for (const StuckShim& shim : runtime.stuck_shims) {
    // One that must never be killed comes with no pid.
    if (shim.process.pid != 0) shims.push_back(shim.process);
  }
  ContainerdFolders folders;
  if (runtime.endpoint.kind == RuntimeKind::containerd) folders = {runtime.root_dir, runtime.state_dir};
  ProposedAction proposal =
      propose_restart(context.policy, runtime.unit, unit.main, std::move(shims), folders);
  add_obstacles(proposal, context.node, runtime.name, unit, find_obstacles(context.node, runtime, unit));
  if (runtime.shims_pending) proposal.due = false;
  return proposal;
}

ProposedAction propose_kubelet_restart(const Context& context, const Kubelet& kubelet,
                                       const UnitState& unit) {
  ProposedAction proposal = propose_restart(context.policy, kubelet.unit, unit.main);
  add_obstacles(proposal, context.node, "kubelet", unit, find_obstacles(context.node, kubelet, unit));
  return proposal;
}

std::optional<Gap> find_restart_gap(const Context& context, const Runtime& runtime,
                                    const Result<UnitState>& unit) {
  return find_gap(context, reasons::RuntimeUnresponsive, runtime.name, runtime, unit);
}

std::optional<Gap> find_restart_gap(const Context& context, const Kubelet& kubelet,
                                    const Result<UnitState>& unit) {
  return find_gap(context, reasons::KubeletUnresponsive, "the kubelet", kubelet, unit);
}

bool start_removes_containers(std::string_view docker_version) {
  std::vector<std::int64_t> numbers;
  for (const std::string_view part : split(docker_version, ".-+"))
    numbers.push_back(parse_integer(part).value_or(0));
  return numbers < std::vector<std::int64_t>{24, 0, 8};
}

}  // namespace watchdog
