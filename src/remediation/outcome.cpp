#include "remediation/outcome.h"

#include <algorithm>

#include "base/text.h"

namespace watchdog {
namespace {

constexpr Duration futility_memory = 24h;

bool pod_runs(const Runtime& runtime, const std::string& uid) {
  const auto runs = [&uid](const Container& it) {
    return it.pod_uid == uid && it.state == ContainerState::running;
  };
  const auto is_ready = [&uid](const Sandbox& it) { return it.pod_uid == uid && it.ready; };
  return std::ranges::any_of(runtime.inventory.containers, runs) ||
         std::ranges::any_of(runtime.inventory.sandboxes, is_ready);
}

GoalState pod_goal_state(const Incident& incident, const NodeView& node, const Report& report) {
  const Diagnosis& diagnosis = incident.diagnosis;
  const std::string& uid = diagnosis.pod_uid;
  const bool runs = std::ranges::any_of(node.runtimes, [&](const Runtime& it) { return pod_runs(it, uid); });
  // A short job may start and end between two lists.
  const bool has_run = std::ranges::any_of(node.runtimes, [&](const Runtime& runtime) {
    return std::ranges::any_of(runtime.inventory.containers, [&](const Container& it) {
      return it.pod_uid == uid && it.state == ContainerState::exited && it.created > incident.first_failure;
    });
  });
  if (diagnosis.goal == Goal::pod_starts && (runs || has_run)) return GoalState::reached;
  if (!node.pods_current) return GoalState::unknown;
  const auto pod = node.pods.find(uid);
  // The API server does not know a static or a force-deleted pod, so the runtime's word counts too.
  const bool released = pod == node.pods.end() || pod->second.released;
  if (released && !runs) return GoalState::reached;
  const bool waits = std::ranges::any_of(report.findings, [&uid](const Finding& it) {
    return it.pod_uid == uid && it.severity == Severity::warning && it.reason.severity == Severity::critical;
  });
  return waits ? GoalState::waiting : GoalState::missed;
}

GoalState container_goal_state(const Diagnosis& diagnosis, const NodeView& node) {
  const Runtime* runtime = node.find_runtime(diagnosis.runtime);
  if (runtime == nullptr || runtime->health != Health::answering) return GoalState::unknown;
  const std::vector<Container>& containers = runtime->inventory.containers;
  const auto container = std::ranges::find(containers, diagnosis.container, &Container::id);
  // One that crashes at once is nearly always listed as restarting, which is neither running nor exited.
  const bool reached = container == containers.end() || container->state != ContainerState::exited;
  return reached ? GoalState::reached : GoalState::missed;
}

// Pids and sandbox ids change with each retry, while the pod or the container stays.
bool has_same_target(const Incident& one, const Incident& other) {
  const Diagnosis& a = one.diagnosis;
  const Diagnosis& b = other.diagnosis;
  if (a.reason != b.reason || a.path != b.path) return false;
  if (!a.pod_uid.empty()) return a.pod_uid == b.pod_uid;
  return a.container.empty() ? one.subject == other.subject : a.container == b.container;
}

}  // namespace

GoalState goal_state(const Incident& incident, const NodeView& node, const Report& report) {
  const Diagnosis& diagnosis = incident.diagnosis;
  if (diagnosis.goal == Goal::none) return GoalState::reached;
  if (diagnosis.goal == Goal::lease_renewed) {
    if (!node.api.lease_renewed) return GoalState::unknown;
    return *node.api.lease_renewed ? GoalState::reached : GoalState::missed;
  }
  return diagnosis.goal == Goal::container_runs ? container_goal_state(diagnosis, node)
                                                : pod_goal_state(incident, node, report);
}

std::string describe_goal(const Diagnosis& diagnosis, bool reached) {
  const std::string pod = cat("pod ", diagnosis.pod.empty() ? diagnosis.pod_uid : diagnosis.pod);
  switch (diagnosis.goal) {
    case Goal::none:
      return "";
    case Goal::pod_ends:
      return pod + (reached ? " is gone" : " is still there");
    case Goal::pod_starts:
      return pod + (reached ? " no longer waits to start" : " has not started");
    case Goal::container_runs:
      return cat("container ", diagnosis.container.substr(0, 12),
                 reached ? " runs, or has been removed" : " is not running");
    case Goal::lease_renewed:
      return reached ? "the kubelet renews its Lease" : "the kubelet has not renewed its Lease";
  }
  return "";
}

bool is_repair(Action action, bool escalation) {
  return info(action).needs_target || action == Action::reboot || (action == Action::start && !escalation);
}

const ActionRecord* predicted_repair(const Incident& incident) {
  for (const ActionRecord& record : incident.actions) {
    if (!record.predicted || record.result != ActionResult::observed || record.escalation) continue;
    // An operator's unit may do anything, so the steps after it are predicted too.
    const Action action = parse_step(record.action).value_or(Step{}).action;
    if (action != Action::start && is_repair(action, false)) return &record;
  }
  return nullptr;
}

bool was_repaired(const Incident& incident, WallTime since) {
  return std::ranges::any_of(incident.actions, [since](const ActionRecord& record) {
    const Action action = parse_step(record.action).value_or(Step{}).action;
    return is_repair(action, record.escalation) && record.result == ActionResult::done &&
           record.time >= since;
  });
}

int futile_attempts(Action action, const Incident& incident, const State& state, Time now) {
  int attempts = 0;
  for (const Incident& other : state.incidents) {
    const bool own = other.id == incident.id;
    if (!own && (other.opened_at + futility_memory < now || !has_same_target(incident, other))) continue;
    if (other.outcome == Outcome::recovered) {
      attempts = 0;
      continue;
    }
    for (const ActionRecord& record : other.actions) {
      const bool ran = record.result == ActionResult::done || record.result == ActionResult::failed;
      // One pod may have several faults at once. Only a fault that appeared after a repair has outlived it.
      if (ran && record.action == name_of(action) && (own || record.time < incident.opened)) ++attempts;
    }
    if (own) break;
  }
  return attempts;
}

}  // namespace watchdog
