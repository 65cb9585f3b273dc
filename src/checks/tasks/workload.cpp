#include "checks/tasks/workload.h"

#include <algorithm>

#include "base/text.h"
#include "checks/common_cause.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t short_id_length = 12;
constexpr Duration default_request_timeout = 2min;

// Handlers are named by the operator, so one that we do not recognise counts as a sandbox.
bool may_be_sandboxed(std::string_view handler) {
  return !handler.empty() && !contains(handler, "runc") && !contains(handler, "crun") &&
         !contains(handler, "nvidia");
}

template <class Item>
const Item* find_by_id(const std::vector<Item>& items, std::string_view id) {
  const auto found = std::ranges::find(items, id, &Item::id);
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

const Container* find_container(const Runtime& runtime, std::string_view id) {
  return find_by_id(runtime.inventory.containers, id);
}

const Sandbox* find_sandbox(const Runtime& runtime, std::string_view id) {
  return find_by_id(runtime.inventory.sandboxes, id);
}

const Sandbox* sandbox_of(const Runtime& runtime, std::string_view id) {
  const Container* container = find_container(runtime, id);
  return find_sandbox(runtime, container != nullptr ? container->sandbox_id : id);
}

bool is_listed(const Runtime& runtime, std::string_view id) {
  return find_container(runtime, id) != nullptr || find_sandbox(runtime, id) != nullptr;
}

const Runtime* find_daemon(const NodeView& node, int pid) {
  for (const Runtime& runtime : node.runtimes) {
    if (runtime.process.pid == pid) return &runtime;
  }
  return nullptr;
}

Workload identify(const Runtime& runtime, const std::string& id) {
  Workload workload{.id = id};
  const Container* container = find_container(runtime, id);
  if (const Sandbox* sandbox = sandbox_of(runtime, id)) {
    workload.pod = sandbox->pod;
    workload.pod_uid = sandbox->pod_uid;
    workload.sandbox = container == nullptr;
    workload.running = sandbox->ready;
    workload.sandboxed = may_be_sandboxed(sandbox->handler);
  }
  if (container != nullptr) {
    workload.name = container->name;
    workload.running =
        container->state == ContainerState::running || container->state == ContainerState::paused;
    if (workload.pod.empty()) {
      workload.pod = container->pod;
      workload.pod_uid = container->pod_uid;
    }
  }
  return workload;
}

std::string describe(const Workload& workload) {
  const std::string what =
      cat(workload.sandbox ? "sandbox " : "container ",
          workload.name.empty() ? workload.id.substr(0, short_id_length) : workload.name);
  return workload.pod.empty() ? what : cat(what, " of pod ", workload.pod);
}

void attribute(Finding& finding, const Runtime& runtime, const Workload& workload) {
  finding.runtime = runtime.name;
  finding.container = workload.id;
  finding.pod = workload.pod;
  finding.pod_uid = workload.pod_uid;
}

std::optional<Time> deletion_of(const NodeView& node, const std::string& pod_uid) {
  const auto pod = node.pods.find(pod_uid);
  return node.pods_current && pod != node.pods.end() ? pod->second.deleted_at : std::nullopt;
}

bool is_past_grace_period(const Context& context, const std::string& pod_uid) {
  return deletion_of(context.node, pod_uid).value_or(Time::max()) <= context.now;
}

Duration slow_oci_call_age(const Context& context) {
  return std::min(context.settings(checks::tasks).timeout, context.policy.duration(oci_call_limit));
}

Duration request_timeout(const NodeView& node) {
  return node.kubelet ? node.kubelet->settings.runtime_request_timeout : default_request_timeout;
}

Duration after_kubelet_timeout(const Context& context, const Key& limit) {
  return context.policy.duration(limit) +
         2 * std::max<Duration>(request_timeout(context.node) - default_request_timeout, 0s);
}

void TimeoutHistory::observe(const Context& context, const std::string& key, Duration age, Duration timeout) {
  // A slow call is seen once in each timeout of the check, so its last moments are not.
  const Duration margin = 2 * context.settings(checks::tasks).timeout;
  if (age < std::max(timeout - margin, timeout * 3 / 4)) return;
  timeouts_.try_emplace(key, Timeouts{context.now}).first->second.last = context.now;
}

void TimeoutHistory::expire(Time now) {
  std::erase_if(timeouts_, [now](const auto& entry) { return now > entry.second.last + length; });
}

bool TimeoutHistory::timed_out_before(const std::string& key, Time time) const {
  const auto found = timeouts_.find(key);
  return found != timeouts_.end() && found->second.first < time;
}

bool is_risky(const Runtime& runtime, bool sandboxed) {
  return sandboxed || runtime.endpoint.kind == RuntimeKind::crio;
}

bool is_most_of(const Policy& policy, std::size_t victims, std::size_t total) {
  return is_common_cause(victims, 2, total, policy.number(common_cause_share));
}

void name_process(Finding& finding, const ProcessInfo& process, ProposedAction dump, ProposedAction kill) {
  finding.pid = process.id.pid;
  finding.cause = process.description;
  if (process.traced) {
    dump.hold = kill.hold = cat("pid ", process.id.pid, " is under a debugger");
    finding.cause += "; a debugger is attached";
  } else if (process.state == 'D') {
    // Many waits that show as D do end at SIGKILL, so only a signal that stays pending settles it.
    finding.cause += "; a process in state D cannot be killed until its wait in the kernel ends";
    finding.remedy =
        "find the mount, device or frozen cgroup that it waits for; failing that, reboot the node";
    if (process.kill_pending) {
      finding.escalate_now = kill.hold = cat("pid ", process.id.pid, " is in state D and cannot be killed");
    }
  }
  finding.proposals = {std::move(dump), std::move(kill)};
}

void name_lock_holder(const Context& context, const LockWatch& locks, Finding& finding) {
  for (ProposedAction& proposal : finding.proposals) {
    if (proposal.action != Action::kill) continue;
    if (locks.is_pending(finding.pid) || locks.has_just_stopped_waiting(finding.pid)) proposal.due = false;
  }
  const LockWait* wait = locks.find(finding.pid);
  if (wait == nullptr) return;
  const std::vector<ProposedAction> proposals = finding.proposals;
  explain(finding, *wait, context.node);
  // No other shim takes the place of a deleted pod's, so that kill does help.
  if (finding.reason == reasons::ShimUnresponsive && finding.goal == Goal::pod_ends)
    finding.proposals = proposals;
  // When many pods start at once, the runtime's helpers and kube-proxy pass a lock on, which takes long.
  const bool foreign = wait->locks.back().holder.unit != wait->waiter.unit;
  if (foreign && locks.is_lasting(finding.pid) &&
      context.now - finding.since.value_or(context.now) >= request_timeout(context.node))
    finding.severity = Severity::critical;
}

void name_lock_holder(const Context& context, const LockWatch& locks, Finding& summary,
                      const std::vector<Finding>& victims) {
  for (const Finding& victim : victims) {
    if (const LockWait* wait = locks.find(victim.pid)) return explain(summary, *wait, context.node);
  }
}

void mark_as_waiting(const Context& context, Finding& finding) {
  std::erase_if(finding.proposals,
                [](const ProposedAction& proposal) { return proposal.action == Action::kill; });
  if (context.now - finding.since.value_or(context.now) < context.policy.duration(max_wait)) {
    finding.severity = Severity::warning;
  } else {
    finding.escalate_now = "the wait has outlasted MaxWaitSec, and a kill could do harm";
  }
}

ProposedAction propose_kill_helpers(std::vector<ProcessId> processes) {
  const std::string target = cat(processes.front().pid);
  return {.action = Action::kill, .job = make_job(KillHelpersRequest{std::move(processes)}, target, 5s)};
}

}  // namespace watchdog::tasks
