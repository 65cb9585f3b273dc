#include <algorithm>

#include "base/text.h"
#include "checks/list/restart.h"
#include "checks/mounts/reasons.h"
#include "checks/tasks/findings.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t ghosts_named = 10;
// containerd retries an exit event that it could not handle after a back-off of up to 5 minutes.
constexpr Duration max_exit_retry = 6min;
// How long Docker may take to subscribe to the events of a new containerd.
constexpr Duration max_resubscribe = 30s;

// A stuck shim, runc or containerd leaves the daemon's view of its containers behind, and is the finding
// itself. So is the busy root file system of a deleted pod.
bool is_explained(const Context& context, const Runtime& runtime, const ShimSweep& sweep,
                  const Ghost& ghost) {
  if (ghost.look.state == RecordState::no_status) return false;
  const std::string& id = ghost.record.id;
  const Runtime* containerd = context.node.find_runtime(runtime.depends_on);
  if (containerd != nullptr && is_down(*containerd)) return true;
  if (std::ranges::count(sweep.oci_calls(), id, &OciCall::container) > 0) return true;
  const auto is_busy_rootfs = [&id](const Finding& finding) {
    return finding.reason == reasons::MountBusy && finding.container == id;
  };
  if (std::ranges::any_of(context.previous.findings, is_busy_rootfs)) return true;
  const WatchedShim* watched = sweep.find_by_task(id);
  return watched != nullptr &&
         (watched->look.answer == ShimAnswer::silent || (context.once && watched->asking));
}

// Removal stops whatever still runs, and a missing status does not show that nothing does.
bool may_still_run(const Runtime& runtime, const ShimSweep& sweep, const Ghost& ghost,
                   const Workload& workload) {
  if (ghost.record.sandbox) {
    return workload.running ||
           std::ranges::any_of(runtime.inventory.containers, [&](const Container& container) {
             return container.sandbox_id == workload.id && container.state != ContainerState::exited;
           });
  }
  if (const WatchedShim* watched = sweep.find_by_task(workload.id)) {
    const Task& task = *std::ranges::find(watched->shim.tasks, workload.id, &Task::id);
    return task.alive || watched->shim.sandboxed;
  }
  // The census leaves out shims that it cannot vouch for, so finding none proves nothing.
  const Container* container = find_container(runtime, workload.id);
  const bool unknown = container != nullptr && container->state == ContainerState::unknown;
  return workload.running || unknown;
}

bool is_overdue(const Context& context, const std::string& pod_uid) {
  return deletion_of(context.node, pod_uid).value_or(Time::max()) <= context.now;
}

// The kubelet runs a container of a live pod again if the record of its last run is missing.
bool pod_needs_record(const Context& context, const Runtime& runtime, const Ghost& ghost) {
  const Container* container = find_container(runtime, ghost.record.id);
  const Sandbox* sandbox = container != nullptr ? find_sandbox(runtime, container->sandbox_id) : nullptr;
  return ghost.look.plain_status_works && sandbox != nullptr && sandbox->ready &&
         !is_overdue(context, sandbox->pod_uid);
}

// Turns one ghost into its finding.
struct GhostDiagnosis {
  const Context& context;
  const Runtime& runtime;
  const GhostWatch& watch;
  const ShimSweep& sweep;
  const Ghost& ghost;
  Workload workload = identify(runtime, ghost.record.id);
  bool is_docker = runtime.endpoint.kind == RuntimeKind::docker;

  Finding to_finding() const {
    switch (ghost.look.state) {
      case RecordState::silent:
        return silent_status();
      case RecordState::no_process:
        return docker_missed_exit() ? missed_exit() : pending_exit();
      default:
        return stale_record();
    }
  }

  Finding make(std::string_view symptom, std::string cause, std::string remedy) const {
    Finding finding = make_finding(reasons::GhostContainer, cat("record/", workload.id),
                                   cat(describe(workload), ' ', symptom), std::move(remedy));
    attribute(finding, runtime, workload);
    finding.cause = std::move(cause);
    finding.since = ghost.sightings.since;
    if (is_overdue(context, workload.pod_uid)) finding.goal = Goal::pod_ends;
    return finding;
  }

  Finding wait(std::string_view symptom, const std::string& waits_for) const {
    Finding finding = make(cat(symptom, ": ", runtime.name, " waits for ", waits_for), ghost.look.detail,
                           "let that end, or end it; nothing has to be repaired");
    // The client that Docker seems to wait for may have nothing to do with this container.
    if (is_docker && context.now - ghost.sightings.since >= context.policy.duration(max_wait)) {
      finding.remedy =
          cat("end that; if it does not help, dump the goroutines of ", runtime.name, " and restart it");
      finding.escalate_now = "the wait has outlasted MaxWaitSec";
    } else {
      finding.severity = Severity::warning;
    }
    return finding;
  }

  bool is_due() const {
    return runtime.health == Health::answering && sweep.counted_at() >= ghost.sightings.since &&
           !ghost.last_look_failed;
  }

  // A restart rebuilds the daemon's list, but forgets the exit codes that it holds only in memory.
  void propose_restart(Finding& finding, bool risky) const {
    if (!watch.unit()) return;
    ProposedAction restart = propose_runtime_restart(context, runtime, *watch.unit());
    restart.due = restart.due && is_due();
    restart.risky = restart.risky || risky;
    for (const auto& [id, other] : watch.candidates()) {
      const bool exiting =
          other.look.state == RecordState::no_process && ghost.look.state != RecordState::no_process;
      if (exiting || pod_needs_record(context, runtime, other))
        restart.hold = cat("it could lose the exit code of ", describe(identify(runtime, id)));
    }
    finding.unit = runtime.unit;
    finding.proposals.push_back(std::move(restart));
  }

  Finding silent_status() const {
    constexpr std::string_view symptom = "is listed, but requests for its status get no answer";
    if (!ghost.look.waits_for.empty()) return wait(symptom, ghost.look.waits_for);
    if (!context.once &&
        context.now < ghost.unexplained_since + context.policy.duration(status_silence_limit))
      return wait(symptom, "the container's lock");
    return make(symptom, "",
                cat("dump the goroutines of ", runtime.name, " to see what holds its lock, then restart it"));
  }

  // Docker holds a container's lock while it handles the exit, so an answer shows that it is not doing that.
  // But the event may be queued behind that of an exec whose output nobody reads. Events are lost only when
  // containerd restarts.
  bool docker_missed_exit() const {
    if (!is_docker || ghost.look.task == TaskState::unknown || ghost.look.task == TaskState::running)
      return false;
    const Runtime* containerd = context.node.find_runtime(runtime.depends_on);
    const WatchedShim* watched = sweep.find_by_task(workload.id);
    if (!ghost.look.exit) return true;
    const ProcessId process = containerd != nullptr ? containerd->process : ghost.look.containerd;
    if (watched == nullptr || process.start_ticks <= watched->shim.process.start_ticks) return false;
    return containerd == nullptr || ghost.look.exit->time < watch.containerd_since() + max_resubscribe;
  }

  Finding missed_exit() const {
    const std::optional<TaskExit> exit = watch.exit_of(ghost);
    const ExitPolicy& on_exit = ghost.look.on_exit;
    Finding finding =
        make("is listed as running, but its process is gone",
             cat(runtime.name, " missed its exit",
                 exit ? cat(" with code ", exit->code) : ", and containerd no longer has the code",
                 on_exit.auto_remove
                     ? "; it was run with --rm, so Docker deletes its files when it learns of the exit"
                     : ""),
             on_exit.auto_remove ? cat("copy out what you need, then run: docker stop ", workload.id)
                                 : cat("run `docker restart` or `docker stop` on ", workload.id));
    if (exit && exit->code != 0 ? on_exit.restart_on_failure : on_exit.restart_on_success)
      finding.goal = Goal::container_runs;
    const ReplayExitRequest request{runtime.endpoint, watch.task_service(), workload.id, ghost.look.pid,
                                    exit};
    finding.proposals = {{.action = Action::remove,
                          .job = make_job(request, workload.id, 20s),
                          .due = is_due(),
                          .risky = on_exit.auto_remove || (!exit && !on_exit.restart_on_success)}};
    return finding;
  }

  // The runtime reports an exit only once it has deleted the task, and removing the record would lose the
  // code.
  Finding pending_exit() const {
    constexpr std::string_view symptom = "has exited, but is still listed as running";
    if (!ghost.rootfs_holder.empty())
      return wait(symptom, cat(ghost.rootfs_holder, ", which keeps its root file system busy"));
    if (!ghost.look.waits_for.empty()) return wait(symptom, ghost.look.waits_for);
    const std::string step =
        ghost.look.task == TaskState::running ? "its shim to report the exit"
        : ghost.look.task == TaskState::absent
            ? "its own next attempt to record the exit"
            : "the task's output to be read and its root file system to be unmounted, and retries";
    if (context.now < ghost.unexplained_since + max_exit_retry) return wait(symptom, step);
    Finding finding = make(symptom,
                           cat(runtime.name, " has not recorded the exit in ", max_exit_retry,
                               ", which is longer than its retries take"),
                           cat("look for its id in the log of ", runtime.name, "; a restart of ",
                               runtime.name, " clears it, but may lose its exit code"));
    propose_restart(finding, true);
    return finding;
  }

  Finding stale_record() const {
    const bool no_status = ghost.look.state == RecordState::no_status;
    const std::string_view symptom = no_status
                                         ? "is listed, but has no status"
                                         : "is listed as running, but its status says that it has exited";
    if (pod_needs_record(context, runtime, ghost)) {
      Finding finding =
          make("is missing from the runtime's database, but the kubelet can still read its status",
               ghost.look.detail,
               "wait for the pod to end; without the record, the kubelet would run the container again");
      finding.severity = Severity::warning;
      return finding;
    }
    Finding finding =
        make(symptom, ghost.look.detail, cat("restart ", runtime.name, ", which builds its list anew"));
    // Under Docker a removal deletes the writable layer, and so may a restart: of every container run with
    // --rm.
    const bool risky =
        runtime.endpoint.kind != RuntimeKind::containerd || is_risky(runtime, workload.sandboxed);
    if (no_status && !is_docker) {
      finding.remedy = cat("remove it; if that fails, ", finding.remedy);
      finding.proposals = {{.action = Action::remove,
                            .job = make_job(RemoveRequest{runtime.endpoint, ghost.record}, workload.id, 20s),
                            .due = is_due(),
                            .risky = risky}};
    }
    propose_restart(finding, risky || !no_status);
    if (no_status && may_still_run(runtime, sweep, ghost, workload)) {
      for (ProposedAction& proposal : finding.proposals)
        proposal.disruptive = cat(describe(workload), " may still run");
    }
    return finding;
  }
};

Finding common_cause(const Runtime& runtime, const std::vector<const Ghost*>& ghosts) {
  const std::size_t listed = runtime.inventory.containers.size() + runtime.inventory.sandboxes.size();
  Finding finding = make_finding(
      reasons::GhostContainer, cat("records/", runtime.name),
      cat(ghosts.size(), " of the ", listed, " entries that ", runtime.name, " lists have no status"),
      cat("look at the log and the database of ", runtime.name, "; a restart builds its list anew"));
  finding.runtime = runtime.name;
  finding.cause = ghosts[0]->look.detail;
  for (std::size_t index = 0; index < std::min(ghosts.size(), ghosts_named); ++index) {
    finding.evidence.push_back(cat(describe(identify(runtime, ghosts[index]->record.id)), " has no status"));
  }
  finding.escalate_now = "most of the list is wrong at once, so removing entries one by one would not help";
  finding.proposals = {{.action = Action::remove, .hold = finding.escalate_now}};
  return finding;
}

}  // namespace

void report_ghosts(const Context& context, const Runtime& runtime, const GhostWatch& ghosts,
                   const ShimSweep& sweep, Report& report) {
  std::vector<const Ghost*> without_status;
  std::vector<const Ghost*> confirmed;
  for (const auto& [id, ghost] : ghosts.candidates()) {
    const bool still_listed = find_container(runtime, id) != nullptr || find_sandbox(runtime, id) != nullptr;
    if (!still_listed || is_explained(context, runtime, sweep, ghost)) continue;
    if (ghost.look.state == RecordState::no_status) without_status.push_back(&ghost);
    if (is_confirmed(context, ghost) && !awaits_its_shim(context, sweep, ghost)) confirmed.push_back(&ghost);
  }
  const auto running =
      std::ranges::count_if(without_status, [](const Ghost* ghost) { return ghost->record.running; });
  // A few that have ended are no pattern, however small the node.
  if ((running > 1 || without_status.size() > ghosts_named) &&
      is_most(context.policy, without_status.size(), runtime.inventory.containers.size()) &&
      std::erase_if(confirmed,
                    [](const Ghost* ghost) { return ghost->look.state == RecordState::no_status; }) > 0) {
    report.findings.push_back(common_cause(runtime, without_status));
  }
  for (const Ghost* ghost : confirmed)
    report.findings.push_back(GhostDiagnosis{context, runtime, ghosts, sweep, *ghost}.to_finding());
}

}  // namespace watchdog::tasks
