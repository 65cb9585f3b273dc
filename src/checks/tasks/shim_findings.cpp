// Turns what ShimMonitor has seen into findings about shims, OCI runtime calls and frozen cgroups.
#include <algorithm>
#include <iterator>
#include <map>

#include "base/path.h"
#include "base/text.h"
#include "checks/common_cause.h"
#include "checks/resources/reasons.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"
#include "checks/tasks/shim_monitor.h"
#include "engine/repairs.h"

namespace watchdog::tasks {
namespace {

// A container that Docker starts again gets a new shim with the same id.
std::string subject_of(const Shim& shim) {
  return cat("shim/", shim.id, '/', shim.process.pid);
}

ProposedAction propose_shim_dump(const Shim& shim) {
  return propose_dump(
      {.process = shim.process, .goroutines = shim.sandboxed ? GoroutineDump::none : GoroutineDump::own_log});
}

Finding frozen_container(const Runtime& runtime, const TrackedShim& tracked, const Task& task) {
  const Workload workload = identify(runtime, task.id);
  Finding finding = make_finding(
      reasons::ContainerFrozen, cat("freezer/", task.id),
      cat("the cgroup of ", describe(workload), " is frozen, but ", runtime.name, " takes it for running"),
      "find out what froze it; to thaw it, write THAWED to its freezer.state or 0 to its cgroup.freeze");
  attribute(finding, runtime, workload);
  if (!task.freezers.empty()) finding.path = folder_of(task.freezers[0]);
  finding.since = tracked.frozen.since;
  return finding;
}

std::optional<Finding> leaked_shim(const Context& context, const Runtime& runtime,
                                   const TrackedShim& tracked) {
  const Shim& shim = tracked.shim;
  const Duration limit = context.policy.duration(leak_limit);
  const Time since = tracked.always_empty ? tracked.started : tracked.empty.since;
  if (context.now - since < limit) return std::nullopt;
  const Workload workload = identify(runtime, shim.id);
  // A sandbox in a VM has no task of its own.
  if (workload.running && (shim.sandboxed || tracked.status.has_child)) return std::nullopt;

  const int pid = shim.process.pid;
  Finding finding = make_finding(
      reasons::LeakedShim, subject_of(shim),
      cat("the shim that was started for ", describe(workload), " (pid ", pid, ") has no container left"),
      tracked.status.has_child ? cat("see what still runs under it, and end that first: ps --ppid ", pid)
                               : cat("kill -9 ", pid));
  attribute(finding, runtime, workload);
  finding.pid = pid;
  finding.since = tracked.empty.since;

  ProposedAction kill{.action = Action::kill,
                      .job = make_job(KillHelpersRequest{{shim.process}, true}, cat(pid), 5s)};
  // Its age is enough to name it, but only what we have seen ourselves is enough to kill it.
  kill.due = context.now - tracked.empty.since >= limit && runtime.health == Health::answering;
  kill.risky = is_risky(runtime, shim.sandboxed);
  if (tracked.status.has_child) finding.cause = kill.hold = "it still has a living child";
  finding.proposals = {propose_shim_dump(shim), std::move(kill)};
  return finding;
}

// When the grace period of the shim's pod ends, if nobody wants that pod any more.
std::optional<Time> end_of_grace(const NodeView& node, const Runtime& runtime, const TrackedShim& tracked,
                                 const std::string& pod_uid) {
  if (tracked.unwanted.count == 0) return deletion_of(node, pod_uid);
  Duration grace{};
  for (const Container& container : runtime.inventory.containers) {
    if (container.sandbox_id == tracked.shim.id || container.id == tracked.shim.id)
      grace = std::max(grace, container.grace_period);
  }
  return tracked.unwanted.since + grace;
}

// containerd gives exit code 137 to every container of a dead shim that it still takes for running.
std::optional<Workload> unreported_exit(const Runtime& runtime, const TrackedShim& tracked) {
  for (const std::string& id : tracked.status.exited) {
    if (Workload workload = identify(runtime, id); workload.running && !workload.sandbox) return workload;
  }
  return std::nullopt;
}

// The container that best stands for a shim: one that it was silent about, and not the sandbox.
Workload workload_of(const Runtime& runtime, const TrackedShim& tracked) {
  const std::vector<std::string>& ids = tracked.status.unanswered;
  const auto container =
      std::ranges::find_if(ids, [&](const std::string& id) { return id != tracked.shim.id; });
  Workload workload = identify(runtime, container != ids.end() ? *container : tracked.shim.id);
  if (workload.pod.empty()) {
    workload.pod = tracked.status.pod;
    workload.pod_uid = tracked.status.pod_uid;
  }
  return workload;
}

Finding unresponsive_shim(const Context& context, const Runtime& runtime, const TrackedShim& tracked) {
  const Shim& shim = tracked.shim;
  const Workload workload = workload_of(runtime, tracked);
  Finding finding =
      make_finding(reasons::ShimUnresponsive, subject_of(shim),
                   cat("the shim of ", describe(workload), " (pid ", shim.process.pid, ") does not answer"),
                   cat("kill -9 ", shim.process.pid, ", which stops ",
                       workload.pod.empty() ? "this container" : "this pod's containers",
                       " and no other; restarting ", runtime.name, " does not help"));
  attribute(finding, runtime, workload);
  finding.since = tracked.misses.since;
  finding.evidence = {cat(count_of(static_cast<std::size_t>(tracked.misses.count), "request"),
                          " for a task's state went unanswered on ", shim.socket),
                      cat("bundle: ", shim.bundle)};

  ProposedAction kill = propose_kill(shim.process);
  kill.risky = is_risky(runtime, shim.sandboxed);
  // A shim that is asked only now and then may have recovered since.
  kill.due = tracked.replied_at >= context.now - 2 * context.settings(checks::tasks).timeout;
  const std::optional<Time> deleted_at = end_of_grace(context.node, runtime, tracked, workload.pod_uid);
  const bool in_api = deleted_at && tracked.unwanted.count == 0;
  if (!deleted_at ||
      context.now < std::max(*deleted_at, tracked.misses.since) + context.policy.duration(deletion_wait)) {
    kill.disruptive = cat("killing the shim stops ", describe(workload));
    // It will soon be harmless, so there is no call to escalate.
    if (deleted_at && context.policy.rule(reasons::ShimUnresponsive).disruptive_after >= forever)
      kill.due = false;
  } else if (const std::optional<Workload> exited =
                 in_api ? unreported_exit(runtime, tracked) : std::nullopt) {
    kill.disruptive = cat("killing the shim replaces the exit code of ", describe(*exited), " with 137");
    finding.remedy = cat("if the exit code of ", describe(*exited), " does not matter, ", finding.remedy);
  }
  if (in_api) finding.goal = Goal::pod_ends;
  hold_for_shortage(context.node, tracked.daemon, kill);
  name_process(finding, tracked.status.process, propose_shim_dump(shim), std::move(kill));
  return finding;
}

Finding waiting_shim(const Context& context, const Runtime& runtime, const TrackedShim& tracked) {
  const Workload workload = workload_of(runtime, tracked);
  const int pid = tracked.shim.process.pid;
  Finding finding =
      make_finding(reasons::ShimUnresponsive, subject_of(tracked.shim),
                   cat("the shim of ", describe(workload), " (pid ", pid, ") waits for ", tracked.waits_for),
                   "let it finish; if it does not, look at the disk or mount that it uses");
  attribute(finding, runtime, workload);
  finding.pid = pid;
  finding.since = tracked.waits.since;
  if (tracked.status.oci_call) finding.cause = tracked.status.oci_call->process.description;
  mark_as_waiting(context, finding);
  return finding;
}

// One shim that is stuck, or whose runc is. Under CRI-O, which has no shims, one container.
struct StuckTask {
  const Runtime* runtime = nullptr;
  const TrackedShim* tracked = nullptr;
  std::vector<const OciCall*> calls;  // Slow ones, oldest first.

  const std::string& daemon() const { return tracked != nullptr ? tracked->daemon : runtime->name; }
  Workload workload() const {
    return tracked != nullptr ? workload_of(*runtime, *tracked) : identify(*runtime, calls[0]->container);
  }
  bool is_oci() const { return !calls.empty() || tracked->blocked; }
  // A wait with a known end says nothing about the other shims.
  bool is_explained() const {
    if (!calls.empty()) return !calls.front()->hook.empty();
    return tracked->waits.count > 0 || (tracked->status.oci_call && !tracked->status.oci_call->hook.empty());
  }
};

std::vector<StuckTask> find_stuck_tasks(const Context& context, const ShimMonitor& shims) {
  std::map<std::pair<int, std::string>, StuckTask> by_caller;
  for (const auto& [pid, tracked] : shims.by_pid()) {
    if (tracked.misses.count > 0 || tracked.waits.count > 0 || tracked.blocked)
      by_caller[{pid, ""}] = {context.node.find_runtime(tracked.runtime), &tracked};
  }
  const Duration slow = slow_oci_call_age(context);
  for (const OciCall& call : shims.oci_calls()) {
    const TrackedShim* tracked = shims.find_by_pid(call.caller);
    if (call.process.age < slow && (tracked == nullptr || !tracked->blocked)) continue;
    StuckTask& stuck = by_caller[{call.caller, tracked != nullptr ? "" : call.container}];
    stuck.tracked = tracked;
    stuck.runtime = tracked != nullptr ? context.node.find_runtime(tracked->runtime)
                                       : find_daemon(context.node, call.caller);
    stuck.calls.push_back(&call);
  }
  std::vector<StuckTask> found;
  for (auto& [key, stuck] : by_caller) {
    std::ranges::sort(stuck.calls, std::greater{}, [](const OciCall* call) { return call->process.age; });
    if (stuck.runtime != nullptr) found.push_back(std::move(stuck));
  }
  return found;
}

// How many could be stuck under this runtime.
std::size_t population(const Runtime& runtime, const ShimMonitor& shims) {
  const auto count = std::ranges::count_if(shims.by_pid(), [&](const auto& entry) {
    return (entry.second.runtime == runtime.name || entry.second.daemon == runtime.name) &&
           !entry.second.status.empty;
  });
  return static_cast<std::size_t>(count > 0 ? count
                                            : std::ranges::count(runtime.inventory.containers,
                                                                 ContainerState::running, &Container::state));
}

// A start that is cut short fails, so it gets more time than the kubelet would give it.
bool is_overdue(const Context& context, const OciCall& call) {
  return call.hook.empty() &&
         call.process.age >= (call.starts() ? after_kubelet_timeout(context, oci_start_limit)
                                            : context.policy.duration(oci_call_limit));
}

Finding hung_oci_call(const Context& context, const StuckTask& stuck, const OciCall& call) {
  Workload workload = identify(*stuck.runtime, call.container);
  if (workload.pod.empty()) {
    const Workload neighbour = stuck.workload();
    workload.pod = neighbour.pod;
    workload.pod_uid = neighbour.pod_uid;
  }
  Finding finding = make_finding(
      reasons::OciRuntimeHung,
      cat("oci/", stuck.tracked != nullptr ? stuck.tracked->shim.id : call.container),
      cat('"', base_name(call.program), ' ', call.verb, "\" for ", describe(workload), " (pid ",
          call.process.id.pid, ") does not return"),
      cat("kill -9 ", call.process.id.pid, "; the container keeps running, and its shim is not at fault"));
  attribute(finding, *stuck.runtime, workload);
  finding.path = call.program;
  finding.since = context.now - call.process.age;
  if (is_past_grace_period(context, workload.pod_uid)) {
    finding.goal = Goal::pod_ends;
  } else if (call.starts() && !workload.pod_uid.empty() && !deletion_of(context.node, workload.pod_uid)) {
    finding.goal = Goal::pod_starts;
  }

  std::vector<ProcessId> hung;
  for (const OciCall* each : stuck.calls) {
    if (each != &call && (!is_overdue(context, *each) || each->process.traced)) continue;
    hung.push_back(each->process.id);
    if (finding.evidence.size() == max_evidence) continue;
    finding.evidence.push_back(
        cat(each->verb, " has run for ", each->process.age, ": ", each->process.description));
  }
  ProposedAction kill = propose_kill_helpers(std::move(hung));
  kill.risky =
      is_risky(*stuck.runtime, stuck.tracked != nullptr ? stuck.tracked->shim.sandboxed : workload.sandboxed);
  if (stuck.runtime->endpoint.kind == RuntimeKind::crio && workload.running &&
      std::ranges::count(stuck.calls, "state", &OciCall::verb) > 0) {
    kill.disruptive =
        cat("CRI-O takes a failed \"state\" for an exit of ", describe(workload), " with code 255");
    finding.remedy = cat("restore what it waits for; do not kill it lightly, since ", kill.disruptive);
  }
  hold_for_shortage(context.node, stuck.daemon(), kill);
  name_process(finding, call.process, propose_dump({.process = call.process.id}), std::move(kill));
  return finding;
}

Finding slow_oci_call(const Context& context, const ShimMonitor& shims, const StuckTask& stuck,
                      const OciCall& call) {
  Finding finding = hung_oci_call(context, stuck, call);
  if (call.hook.empty()) {
    finding.severity = Severity::warning;
    finding.remedy = "let it finish; the start may still succeed";
    finding.proposals.clear();
  } else {
    finding.message += ", because it waits for an OCI hook";
    finding.cause = call.hook;
    finding.remedy = "let the hook finish; if it does not, end it and give it a timeout";
    mark_as_waiting(context, finding);
  }
  if (shims.is_retry(context, call)) {
    finding.severity = Severity::critical;
    finding.evidence.push_back(cat("an earlier ", call.verb, " for this pod timed out"));
    finding.escalate_now = "the start times out on every try, so a kill would not help";
    if (call.hook.empty()) finding.remedy = "find out what the OCI runtime waits for, such as a dead mount";
  }
  return finding;
}

std::optional<Finding> diagnose(const Context& context, const ShimMonitor& shims, const StuckTask& stuck) {
  for (const OciCall* call : stuck.calls) {
    if (is_overdue(context, *call)) return hung_oci_call(context, stuck, *call);
  }
  if (!stuck.calls.empty()) {
    const OciCall& call = *stuck.calls.front();
    const Duration limit = context.policy.duration(oci_call_limit);
    const bool slow = call.process.age >= std::min(usual_transition, limit);
    // A call that blocks its shim needs its age only as confirmation, but `delete` blocks it by design.
    const bool blocks_shim =
        stuck.tracked != nullptr && stuck.tracked->blocked && call.process.age >= context.confirmation(limit);
    if (call.starts() || !call.hook.empty()) {
      if (slow) return slow_oci_call(context, shims, stuck, call);
    } else if (blocks_shim && (slow || call.verb != "delete")) {
      return hung_oci_call(context, stuck, call);
    }
  }
  if (stuck.tracked == nullptr || !stuck.tracked->is_silent()) return std::nullopt;
  const int threshold = context.settings(checks::tasks).failure_threshold;
  if (stuck.tracked->waits.count >= threshold && context.now - stuck.tracked->started >= usual_transition)
    return waiting_shim(context, *stuck.runtime, *stuck.tracked);
  if (stuck.tracked->misses.count < threshold) return std::nullopt;

  Finding finding = unresponsive_shim(context, *stuck.runtime, *stuck.tracked);
  // Until every other shim has been asked too, this one may be the first of many.
  if (!shims.all_probed_since(stuck.tracked->misses.since) || stuck.tracked->status.oci_call) {
    for (ProposedAction& proposal : finding.proposals)
      proposal.due = proposal.due && proposal.action != Action::kill;
  }
  return finding;
}

std::optional<Finding> common_cause(const Context& context, const ShimMonitor& shims, const Runtime& owner,
                                    const std::vector<StuckTask>& victims) {
  std::vector<Finding> examples;
  std::vector<std::string> pod_uids;
  for (const StuckTask& victim : victims) {
    if (std::string uid = victim.workload().pod_uid; !uid.empty()) pod_uids.push_back(std::move(uid));
    if (examples.size() == max_evidence) continue;
    std::optional<Finding> finding = diagnose(context, shims, victim);
    const bool slow =
        !victim.calls.empty() && victim.calls.front()->process.age >= context.policy.duration(oci_call_limit);
    if (finding && (slow || finding->severity == Severity::critical)) examples.push_back(std::move(*finding));
  }
  if (examples.empty()) return std::nullopt;

  const bool oci =
      static_cast<std::size_t>(std::ranges::count_if(victims, &StuckTask::is_oci)) * 2 > victims.size();
  const std::string share = cat(victims.size(), " of ", std::max(victims.size(), population(owner, shims)));
  const std::string subject = cat(checks::common_cause_prefix, owner.name);
  Finding finding =
      oci ? make_finding(
                reasons::OciRuntimeHung, subject,
                cat("the OCI runtime does not return for ", share, " pods or containers at once"),
                "fix or replace runc, or what it waits for; killing shims would stop every container")
          : make_finding(
                reasons::ShimUnresponsive, subject, cat(share, " shims do not answer at once"),
                "look for what they share: a frozen or starved cgroup, a dead disk, a security agent");
  const bool one_runtime =
      std::ranges::count(victims, victims[0].runtime, &StuckTask::runtime) == std::ssize(victims);
  finding.runtime = one_runtime ? victims[0].runtime->name : owner.name;
  add_victims(finding, examples);
  finding.affected_pod_uids = std::move(pod_uids);
  finding.proposals = std::move(examples[0].proposals);
  escalate_instead_of(Action::kill, finding,
                      "most tasks are stuck at once, so killing them one by one would not help");
  name_lock_holder(context, shims.locks(), finding, examples);
  return finding;
}

// Shims and runc share their daemon's cgroup. When many starts at once leave it short of CPU, they are all
// late.
void excuse_burst(const Context& context, Finding& finding) {
  constexpr std::size_t min_starts = 10;
  if (context.node.starting.size() < min_starts || finding.severity != Severity::critical) return;
  const auto starved = std::ranges::find_if(context.previous.findings, [&finding](const Finding& other) {
    return other.reason == reasons::DaemonStarved && other.runtime == finding.runtime;
  });
  if (starved == context.previous.findings.end()) return;
  finding.cause = cat(starved->message, ", while ", context.node.starting.size(), " starts are under way");
  finding.remedy = "let the starts finish; if this is frequent, see `runtime-watchdog reserve`";
  finding.escalate_now.clear();
  mark_as_waiting(context, finding);
}

}  // namespace

void report_stuck_tasks(const Context& context, const ShimMonitor& shims, Report& report) {
  std::vector<StuckTask> tasks = find_stuck_tasks(context, shims);
  // A containerd goes before the Docker above it, so that one cause under both is one finding.
  for (const bool lowest : {true, false}) {
    for (const Runtime& runtime : context.node.runtimes) {
      if (tasks.size() < 2 || runtime.depends_on.empty() != lowest) continue;
      const auto belongs = [&](const StuckTask& stuck) {
        return (stuck.runtime == &runtime || stuck.daemon() == runtime.name) && !stuck.is_explained();
      };
      std::vector<StuckTask> victims;
      std::ranges::copy_if(tasks, std::back_inserter(victims), belongs);
      if (!is_most_of(context.policy, victims.size(), population(runtime, shims))) continue;
      std::optional<Finding> finding = common_cause(context, shims, runtime, victims);
      if (!finding) continue;
      excuse_burst(context, report.findings.emplace_back(std::move(*finding)));
      std::erase_if(tasks, belongs);
    }
  }
  for (const StuckTask& stuck : tasks) {
    // When what held them all has ended, the last calls need a moment to finish.
    if (stuck.is_oci() && !stuck.is_explained() &&
        (shims.had_common_cause(stuck.runtime->name) || shims.had_common_cause(stuck.daemon())))
      continue;
    std::optional<Finding> finding = diagnose(context, shims, stuck);
    if (!finding) continue;
    if (stuck.tracked == nullptr || stuck.tracked->status.process.state != 'T')
      excuse_burst(context, *finding);
    name_lock_holder(context, shims.locks(), report.findings.emplace_back(std::move(*finding)));
  }
}

void publish_stuck_shims(Context& context, const ShimMonitor& shims) {
  for (Runtime& daemon : context.node.runtimes) daemon.stuck_shims.clear();
  for (const auto& [pid, tracked] : shims.by_pid()) {
    if (tracked.silences.count < silences_to_block_a_restart) continue;
    Runtime* daemon = context.node.find_runtime(tracked.daemon);
    const Runtime* runtime = context.node.find_runtime(tracked.runtime);
    if (daemon == nullptr || runtime == nullptr) continue;
    const std::string shim =
        cat("the shim of ", describe(workload_of(*runtime, tracked)), " (pid ", pid, ')');
    const std::optional<OciCall>& call = tracked.status.oci_call;
    const std::string waits_for =
        call ? cat("its OCI runtime (pid ", call->process.id.pid, ')') : tracked.waits_for;
    const std::string what = waits_for.empty() ? shim : cat(shim, ", which waits for ", waits_for);
    std::vector<StuckShim>& stuck = daemon->stuck_shims;
    if (tracked.shim.sandboxed || tracked.waits.count > 0 ||
        (call && (!call->hook.empty() || !tracked.blocked))) {
      // It makes the restart disruptive, but names no process to kill.
      stuck.insert(stuck.begin(), {ProcessId{}, cat(what, "; that is left to the operator")});
    } else {
      stuck.push_back({call ? call->process.id : tracked.shim.process, what});
    }
  }
  for (Runtime& daemon : context.node.runtimes) {
    const std::size_t stuck = daemon.stuck_shims.size();
    daemon.most_shims_stuck = stuck > 1 && is_most_of(context.policy, stuck, population(daemon, shims));
  }
}

void report_frozen_and_leaked(const Context& context, const ShimMonitor& shims, Report& report) {
  for (const auto& [pid, tracked] : shims.by_pid()) {
    // A shim that was empty at only one probe may merely be about to exit.
    if (tracked.frozen.count == 0 && tracked.empty.count < 2) continue;
    const Runtime* runtime = context.node.find_runtime(tracked.runtime);
    if (runtime == nullptr) continue;
    if (tracked.empty.count > 0) {
      if (auto finding = leaked_shim(context, *runtime, tracked))
        report.findings.push_back(std::move(*finding));
    } else if (tracked.frozen.count >= context.settings(checks::tasks).failure_threshold) {
      for (const Task& task : tracked.shim.tasks) {
        if (std::ranges::count(tracked.status.frozen, task.id) == 0) continue;
        report.findings.push_back(frozen_container(*runtime, tracked, task));
      }
    }
  }
}

}  // namespace watchdog::tasks
