#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "checks/tasks/findings.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"
#include "engine/repairs.h"

namespace watchdog::tasks {
namespace {

// A container that Docker starts again gets a new shim with the same id.
std::string subject_of(const Shim& shim) {
  return cat("shim/", shim.id, '/', shim.process.pid);
}

ProposedAction offer_shim_dump(const Shim& shim) {
  return propose_dump(
      {.process = shim.process, .goroutines = shim.sandboxed ? GoroutineDump::none : GoroutineDump::own_log});
}

Finding frozen_container(const Runtime& runtime, const WatchedShim& watched, const Task& task) {
  const Workload workload = identify(runtime, task.id);
  Finding finding = make_finding(
      reasons::ContainerFrozen, cat("freezer/", task.id),
      cat("the cgroup of ", describe(workload), " is frozen, but ", runtime.name, " takes it for running"),
      "find out what froze it; to thaw it, write THAWED to its freezer.state or 0 to its cgroup.freeze");
  attribute(finding, runtime, workload);
  if (!task.freezers.empty()) finding.path = folder_of(task.freezers[0]);
  finding.since = watched.frozen.since;
  return finding;
}

std::optional<Finding> leaked_shim(const Context& context, const Runtime& runtime,
                                   const WatchedShim& watched) {
  const Shim& shim = watched.shim;
  const Duration limit = context.policy.duration(leak_limit);
  const Time since = watched.empty_at_first_sight ? watched.started : watched.empty.since;
  if (context.now - since < limit) return std::nullopt;
  const Workload workload = identify(runtime, shim.id);
  // A sandbox in a VM has no task of its own.
  if (workload.running && (shim.sandboxed || watched.look.has_child)) return std::nullopt;

  const int pid = shim.process.pid;
  Finding finding = make_finding(
      reasons::LeakedShim, subject_of(shim),
      cat("the shim that was started for ", describe(workload), " (pid ", pid, ") has no container left"),
      watched.look.has_child ? cat("see what still runs under it, and end that first: ps --ppid ", pid)
                             : cat("kill -9 ", pid));
  attribute(finding, runtime, workload);
  finding.pid = pid;
  finding.since = watched.empty.since;

  ProposedAction kill{.action = Action::kill,
                      .job = make_job(KillLeakedShimRequest{shim.process}, cat(pid), 5s)};
  // Its age is enough to name it, but only what we have seen ourselves is enough to kill it.
  kill.due = context.now - watched.empty.since >= limit && runtime.health == Health::answering;
  kill.risky = is_risky(runtime, shim.sandboxed);
  if (watched.look.has_child) finding.cause = kill.hold = "it still has a living child";
  finding.proposals = {offer_shim_dump(shim), std::move(kill)};
  return finding;
}

// When the grace period of the shim's pod ends, if nobody wants that pod any more.
std::optional<Time> end_of_grace(const NodeView& node, const Runtime& runtime, const WatchedShim& watched,
                                 const std::string& pod_uid) {
  if (watched.unwanted.count == 0) return deletion_of(node, pod_uid);
  Duration grace{};
  for (const Container& container : runtime.inventory.containers) {
    if (container.sandbox_id == watched.shim.id) grace = std::max(grace, container.grace_period);
  }
  return watched.unwanted.since + grace;
}

// containerd gives exit code 137 to every container of a dead shim that it still takes for running.
std::optional<Workload> unreported_exit(const Runtime& runtime, const WatchedShim& watched) {
  for (const std::string& id : watched.look.exited) {
    if (Workload workload = identify(runtime, id); workload.running && !workload.sandbox) return workload;
  }
  return std::nullopt;
}

}  // namespace

Workload workload_of(const Runtime& runtime, const WatchedShim& watched) {
  const std::vector<std::string>& ids = watched.look.unanswered;
  const auto container =
      std::ranges::find_if(ids, [&](const std::string& id) { return id != watched.shim.id; });
  Workload workload = identify(runtime, container != ids.end() ? *container : watched.shim.id);
  if (workload.pod.empty()) {
    workload.pod = watched.look.pod;
    workload.pod_uid = watched.look.pod_uid;
  }
  return workload;
}

Finding unresponsive_shim(const Context& context, const Runtime& runtime, const WatchedShim& watched) {
  const Shim& shim = watched.shim;
  const Workload workload = workload_of(runtime, watched);
  Finding finding =
      make_finding(reasons::ShimUnresponsive, subject_of(shim),
                   cat("the shim of ", describe(workload), " (pid ", shim.process.pid, ") does not answer"),
                   cat("kill -9 ", shim.process.pid, ", which stops ",
                       workload.pod.empty() ? "this container" : "this pod's containers",
                       " and no other; restarting ", runtime.name, " does not help"));
  attribute(finding, runtime, workload);
  finding.since = watched.misses.since;
  finding.evidence = {cat(count_of(static_cast<std::size_t>(watched.misses.count), "request"),
                          " for a task's state went unanswered on ", shim.socket),
                      cat("bundle: ", shim.bundle)};

  ProposedAction kill = propose_kill(shim.process);
  kill.risky = is_risky(runtime, shim.sandboxed);
  // A shim that is asked only now and then may have recovered since.
  kill.due = watched.looked_at >= context.now - 2 * context.settings(checks::tasks).timeout;
  const std::optional<Time> deleted_at = end_of_grace(context.node, runtime, watched, workload.pod_uid);
  const bool in_api = deleted_at && watched.unwanted.count == 0;
  if (!deleted_at ||
      context.now < std::max(*deleted_at, watched.misses.since) + context.policy.duration(deletion_wait)) {
    kill.disruptive = cat("killing the shim stops ", describe(workload));
    // It will soon be harmless, so there is no call to escalate.
    if (deleted_at && context.policy.rule(reasons::ShimUnresponsive).disruptive_after >= forever)
      kill.due = false;
  } else if (const std::optional<Workload> exited =
                 in_api ? unreported_exit(runtime, watched) : std::nullopt) {
    kill.disruptive = cat("killing the shim replaces the exit code of ", describe(*exited), " with 137");
    finding.remedy = cat("if the exit code of ", describe(*exited), " does not matter, ", finding.remedy);
  }
  if (in_api) finding.goal = Goal::pod_ends;
  hold_for_shortage(context.node, watched.daemon, kill);
  blame(finding, watched.look.process, offer_shim_dump(shim), std::move(kill));
  return finding;
}

Finding waiting_shim(const Context& context, const Runtime& runtime, const WatchedShim& watched) {
  const Workload workload = workload_of(runtime, watched);
  const int pid = watched.shim.process.pid;
  Finding finding =
      make_finding(reasons::ShimUnresponsive, subject_of(watched.shim),
                   cat("the shim of ", describe(workload), " (pid ", pid, ") waits for ", watched.waits_for),
                   "let it finish; if it does not, look at the disk or mount that it uses");
  attribute(finding, runtime, workload);
  finding.pid = pid;
  finding.since = watched.waits.since;
  if (watched.look.oci_call) finding.cause = watched.look.oci_call->process.description;
  mark_as_waiting(context, finding);
  return finding;
}

void report_frozen_and_leaked(const Context& context, const ShimSweep& sweep, Report& report) {
  for (const auto& [pid, watched] : sweep.shims()) {
    if (watched.frozen.count == 0 && watched.empty.count < looks_to_confirm_empty) continue;
    const Runtime* runtime = context.node.find_runtime(watched.runtime);
    if (runtime == nullptr) continue;
    if (watched.empty.count > 0) {
      if (auto finding = leaked_shim(context, *runtime, watched))
        report.findings.push_back(std::move(*finding));
    } else if (watched.frozen.count >= context.settings(checks::tasks).failure_threshold) {
      for (const Task& task : watched.shim.tasks) {
        if (std::ranges::count(watched.look.frozen, task.id) == 0) continue;
        report.findings.push_back(frozen_container(*runtime, watched, task));
      }
    }
  }
}

}  // namespace watchdog::tasks
