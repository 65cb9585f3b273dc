// Turns the ghosts that GhostMonitor has confirmed into findings and repairs.
#include <algorithm>

#include "base/text.h"
#include "checks/common_cause.h"
#include "checks/list/restart.h"
#include "checks/mounts/reasons.h"
#include "checks/tasks/ghost_monitor.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"
#include "checks/tasks/stuck_containers.h"

namespace watchdog::tasks {
namespace {

// containerd retries an exit event that it could not handle after a back-off of up to 5 minutes.
constexpr Duration max_exit_retry = 6min;
// How long Docker may take to subscribe to the events of a new containerd.
constexpr Duration max_resubscribe = 30s;

// The kubelet runs a container of a live pod again if the record of its last run is missing.
bool pod_needs_record(const Context& context, const Runtime& runtime, const Ghost& ghost) {
  const Container* container = find_container(runtime, ghost.record.id);
  const Sandbox* sandbox = container != nullptr ? find_sandbox(runtime, container->sandbox_id) : nullptr;
  return ghost.status.plain_status_works && sandbox != nullptr && sandbox->ready &&
         !is_past_grace_period(context, sandbox->pod_uid);
}

void report_stuck_conmons(const Context& context, const Runtime& crio, const std::vector<Finding>& conmons,
                          Report& report) {
  const auto running =
      std::ranges::count(crio.inventory.containers, ContainerState::running, &Container::state);
  if (!is_most_of(context.policy, conmons.size(), static_cast<std::size_t>(running))) {
    report.findings.insert(report.findings.end(), conmons.begin(), conmons.end());
    return;
  }
  Finding& finding = report.findings.emplace_back(
      make_finding(reasons::ShimUnresponsive, cat("conmon/", crio.name),
                   cat(conmons.size(), " of ", running, " conmon processes are stuck at once"),
                   "look for what they share: a dead disk under the pods' logs, a security agent"));
  finding.runtime = crio.name;
  add_victims(finding, conmons);
  escalate_instead_of(Action::kill, finding, conmons[0].escalate_now);
}

}  // namespace

struct GhostMonitor::Diagnosis {
  const Context& context;
  const Runtime& runtime;
  const GhostMonitor& monitor;
  const Ghost& ghost;
  const TrackedShim* tracked = monitor.shims_.find_by_task(ghost.record.id);
  const Runtime* containerd = context.node.find_runtime(runtime.depends_on);
  Workload workload = identify(runtime, ghost.record.id);
  bool is_docker = runtime.endpoint.kind == RuntimeKind::docker;

  // A stuck shim, runc or containerd leaves the daemon's view of its containers behind, and is the finding
  // itself. So is the busy root file system of a deleted pod.
  bool is_explained() const {
    if (ghost.status.state == RecordState::no_status) return false;
    const auto is_busy_rootfs = [this](const Finding& finding) {
      return finding.reason == reasons::MountBusy && finding.container == workload.id;
    };
    return (containerd != nullptr && is_down(*containerd)) || (tracked != nullptr && tracked->is_silent()) ||
           std::ranges::count(monitor.shims_.oci_calls(), workload.id, &OciCall::container) > 0 ||
           std::ranges::any_of(context.previous.findings, is_busy_rootfs);
  }

  bool is_ending() const {
    return ghost.status.state == RecordState::removing || ghost.status.state == RecordState::unkillable;
  }

  Finding to_finding() const {
    Finding finding = is_ending() ? stuck_container(context, runtime, workload, ghost.status) : diagnose();
    finding.since = ghost.streak.since;
    const std::optional<StopError> error = monitor.errors_.find(workload.id);
    if (error && error->is_specific) {
      finding.cause += cat(finding.cause.empty() ? "" : "; ", error->quote());
      const bool only_retries = ghost.rootfs_holder.empty() && ghost.status.waits_for.empty() && !is_ending();
      if (only_retries && finding.severity == Severity::warning)
        finding.remedy = "mend what that error names";
    } else if (error) {
      finding.evidence.push_back(error->quote());
    }
    return finding;
  }

  Finding diagnose() const {
    if (ghost.status.state == RecordState::silent) return silent_status();
    if (ghost.status.state == RecordState::no_monitor) return stuck_conmon();
    if (ghost.status.state != RecordState::no_process) return stale_record();
    return docker_missed_exit() ? missed_exit() : pending_exit();
  }

  Finding make(std::string_view symptom, std::string cause, std::string remedy) const {
    Finding finding = make_finding(reasons::GhostContainer, cat("record/", workload.id),
                                   cat(describe(workload), ' ', symptom), std::move(remedy));
    attribute(finding, runtime, workload);
    finding.cause = std::move(cause);
    finding.since = ghost.streak.since;
    if (is_past_grace_period(context, workload.pod_uid)) finding.goal = Goal::pod_ends;
    return finding;
  }

  Finding wait(std::string_view symptom, const std::string& waits_for) const {
    Finding finding = make(cat(symptom, ": ", runtime.name, " waits for ", waits_for), ghost.status.detail,
                           "let that end, or end it; nothing has to be repaired");
    // The client that Docker seems to wait for may have nothing to do with this container.
    if (is_docker && context.now - ghost.streak.since >= context.policy.duration(max_wait)) {
      finding.remedy =
          cat("end that; if it does not help, dump the goroutines of ", runtime.name, " and restart it");
      finding.escalate_now = "the wait has outlasted MaxWaitSec";
    } else {
      finding.severity = Severity::warning;
    }
    return finding;
  }

  bool is_due() const {
    return runtime.health == Health::answering && monitor.shims_.scanned_at() >= ghost.streak.since &&
           !ghost.last_probe_failed;
  }

  // A restart rebuilds the daemon's list, but forgets the exit codes that it holds only in memory.
  void propose_restart(Finding& finding, bool risky) const {
    if (!monitor.unit_ || !monitor.unit_->reply() || monitor.unit_->error()) return;
    ProposedAction restart = propose_runtime_restart(context, runtime, *monitor.unit_->reply());
    restart.due = restart.due && is_due();
    restart.risky = restart.risky || risky;
    for (const auto& [id, other] : monitor.candidates_) {
      const bool exiting =
          other.status.state == RecordState::no_process && ghost.status.state != RecordState::no_process;
      if (exiting || pod_needs_record(context, runtime, other))
        restart.hold = cat("it could lose the exit code of ", describe(identify(runtime, id)));
    }
    finding.unit = runtime.unit;
    finding.proposals.push_back(std::move(restart));
  }

  Finding silent_status() const {
    constexpr std::string_view symptom = "is listed, but requests for its status get no answer";
    if (!ghost.status.waits_for.empty()) return wait(symptom, ghost.status.waits_for);
    if (awaits_probe(context, ghost)) return wait(symptom, "the container's lock");
    if (!ghost.status.detail.empty())
      return make(symptom, ghost.status.detail,
                  cat("restore what it waits for, or else restart ", runtime.name));
    return make(symptom, "",
                cat("dump the goroutines of ", runtime.name, " to see what holds its lock, then restart it"));
  }

  Finding stuck_conmon() const {
    const int pid = ghost.status.pid;
    Finding finding = make_finding(
        reasons::ShimUnresponsive, cat("conmon/", workload.id),
        cat("the conmon of ", describe(workload), " (pid ", pid, ") does not pass on its output or its exit"),
        cat("kill -CONT ", pid, " if it is stopped; otherwise restore the disk or mount that it waits for"));
    attribute(finding, runtime, workload);
    finding.pid = pid;
    finding.cause = ghost.status.detail;
    escalate_instead_of(Action::kill, finding, "killing conmon would lose the container's log and exit code");
    return finding;
  }

  // Docker holds a container's lock while it handles the exit, so an answer shows that it is not doing that.
  // But the event may be queued behind that of an exec whose output nobody reads. Events are lost only when
  // containerd restarts.
  bool docker_missed_exit() const {
    if (!is_docker || ghost.status.task == TaskState::unknown || ghost.status.task == TaskState::running)
      return false;
    if (!ghost.status.exit) return true;
    const ProcessId process = containerd != nullptr ? containerd->process : ghost.status.containerd;
    if (tracked == nullptr || process.start_ticks <= tracked->shim.process.start_ticks) return false;
    return containerd == nullptr || ghost.status.exit->time < monitor.containerd_since_ + max_resubscribe;
  }

  Finding missed_exit() const {
    const auto saved = monitor.exits_.find(workload.id);
    const std::optional<TaskExit> exit =
        saved != monitor.exits_.end() && saved->second.pid == ghost.status.pid ? saved->second
                                                                               : ghost.status.exit;
    const ExitPolicy& on_exit = ghost.status.on_exit;
    Finding finding =
        make("is listed as running, but its process is gone",
             cat(runtime.name, " missed its exit",
                 exit ? cat(" with code ", exit->code) : ", and containerd no longer has the code",
                 on_exit.auto_remove
                     ? "; it was run with --rm, so Docker deletes its files when it learns of the exit"
                     : ""),
             on_exit.auto_remove ? cat("copy out what you need, then run: docker stop ", workload.id)
                                 : cat("run `docker restart` or `docker stop` on ", workload.id));
    // An on-failure job may run again and finish between two lists, so its restart cannot be the proof.
    if (on_exit.always_restarts) finding.goal = Goal::container_runs;
    const ReplayExitRequest request{runtime.endpoint, monitor.task_service_, workload.id, ghost.status.pid,
                                    exit};
    // Without the true code, Docker would record a failure, and might run a finished job again.
    finding.proposals = {{.action = Action::remove,
                          .job = make_job(request, workload.id, 20s),
                          .due = is_due(),
                          .risky = on_exit.auto_remove || (!exit && !on_exit.always_restarts)}};
    return finding;
  }

  // The runtime reports an exit only once it has deleted the task, and removing the record would lose the
  // code.
  Finding pending_exit() const {
    constexpr std::string_view symptom = "has exited, but is still listed as running";
    if (!ghost.rootfs_holder.empty())
      return wait(symptom, cat(ghost.rootfs_holder, ", which keeps its root file system busy"));
    if (!ghost.status.waits_for.empty()) return wait(symptom, ghost.status.waits_for);
    const std::string step =
        ghost.status.task == TaskState::running ? "its shim to report the exit"
        : ghost.status.task == TaskState::absent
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

  // Removal stops whatever still runs, and a missing status does not show that nothing does.
  bool may_still_run() const {
    if (ghost.record.sandbox) {
      return workload.running ||
             std::ranges::any_of(runtime.inventory.containers, [&](const Container& container) {
               return container.sandbox_id == workload.id && container.state != ContainerState::exited;
             });
    }
    if (tracked != nullptr) {
      const Task& task = *std::ranges::find(tracked->shim.tasks, workload.id, &Task::id);
      return task.alive || tracked->shim.sandboxed;
    }
    // The scan leaves out shims that it cannot vouch for, so finding none proves nothing.
    const Container* container = find_container(runtime, workload.id);
    const bool unknown = container != nullptr && container->state == ContainerState::unknown;
    return workload.running || unknown;
  }

  Finding stale_record() const {
    const bool no_status = ghost.status.state == RecordState::no_status;
    const std::string_view symptom = no_status
                                         ? "is listed, but has no status"
                                         : "is listed as running, but its status says that it has exited";
    if (pod_needs_record(context, runtime, ghost)) {
      Finding finding =
          make("is missing from the runtime's database, but the kubelet can still read its status",
               ghost.status.detail,
               "wait for the pod to end; without the record, the kubelet would run the container again");
      finding.severity = Severity::warning;
      return finding;
    }
    Finding finding =
        make(symptom, ghost.status.detail, cat("restart ", runtime.name, ", which builds its list anew"));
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
    if (no_status && may_still_run()) {
      for (ProposedAction& proposal : finding.proposals)
        proposal.disruptive = cat(describe(workload), " may still run");
    }
    return finding;
  }
};

void GhostMonitor::report(const Context& context, const Runtime& runtime, Report& report) const {
  std::vector<Finding> without_status;
  int running = 0;
  std::vector<const Ghost*> confirmed;
  for (const auto& [id, ghost] : candidates_) {
    const Diagnosis diagnosis{context, runtime, *this, ghost};
    if (!is_listed(runtime, id) || diagnosis.is_explained()) continue;
    if (diagnosis.is_ending() &&
        !ghost.streak.has_lasted(context.confirmation(context.policy.duration(ending_limit)), ghost.seen_at))
      continue;
    if (is_confirmed(context, ghost) && !awaits_its_shim(ghost)) confirmed.push_back(&ghost);
    if (ghost.status.state != RecordState::no_status) continue;
    without_status.push_back(diagnosis.make("has no status", ghost.status.detail, ""));
    running += ghost.record.running ? 1 : 0;
  }
  const Inventory& listed = runtime.inventory;
  const auto has_no_status = [](const Ghost* ghost) { return ghost->status.state == RecordState::no_status; };
  // A few that have ended are no pattern, however small the node.
  if ((running > 1 || without_status.size() > 10) &&
      is_most_of(context.policy, without_status.size(), listed.containers.size()) &&
      std::erase_if(confirmed, has_no_status) > 0) {
    Finding& finding = report.findings.emplace_back(make_finding(
        reasons::GhostContainer, cat("records/", runtime.name),
        cat(without_status.size(), " of the ", listed.containers.size() + listed.sandboxes.size(),
            " entries that ", runtime.name, " lists have no status"),
        cat("look at the log and the database of ", runtime.name, "; a restart builds its list anew")));
    finding.runtime = runtime.name;
    add_victims(finding, without_status);
    escalate_instead_of(Action::remove, finding,
                        "most of the list is wrong at once, so removing entries one by one would not help");
  }
  std::vector<Finding> conmons;
  for (const Ghost* ghost : confirmed) {
    std::vector<Finding>& findings =
        ghost->status.state == RecordState::no_monitor ? conmons : report.findings;
    findings.push_back(Diagnosis{context, runtime, *this, *ghost}.to_finding());
  }
  report_stuck_conmons(context, runtime, conmons, report);
  report_dead_containers(runtime, dead_, report);
}

}  // namespace watchdog::tasks
