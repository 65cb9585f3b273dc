// Decides what a workload waits for. A fault goes before a wait, and the deepest of either before the others.
#include <algorithm>
#include <array>

#include "base/redact.h"
#include "checks/list/reasons.h"
#include "checks/mounts/findings.h"
#include "checks/mounts/reasons.h"
#include "checks/pods/reasons.h"
#include "checks/pods/stuck_pod.h"
#include "checks/starts/reasons.h"
#include "checks/tasks/reasons.h"
#include "checks/tasks/workload.h"
#include "explain/explanation.h"

namespace watchdog::explanation {
namespace {

// A hung runc also stalls its shim, a frozen cgroup its runc, and a dead mount all of them.
constexpr std::array deepest_first{reasons::MountHung,
                                   reasons::ContainerFrozen,
                                   reasons::OciRuntimeHung,
                                   reasons::ShimUnresponsive,
                                   reasons::CniHung,
                                   reasons::MountBusy,
                                   reasons::ContainerStuckTerminating,
                                   reasons::GhostContainer};

Conclusion waiting_for(const std::string& what, std::string cause = "") {
  return {Progress::waiting, "it waits for " + what, std::move(cause)};
}

// A warning counts where nothing is being waited for, or where a plugin has had longer than any needs.
bool is_fault(const Finding& finding) {
  return finding.severity == Severity::critical || finding.reason == reasons::CniHung ||
         finding.reason == reasons::ContainerFrozen || is_failed_removal(finding);
}

bool is_silent(const ProbedShim& shim) {
  return shim.status && shim.status->answer == tasks::ShimAnswer::silent;
}

std::string describe_exit(const ReportedContainer& container) {
  const std::string& reason = container.exit_reason;
  const bool telling = !reason.empty() && reason != "Error" && reason != "Completed";
  return cat("container ", container.name, " exited with code ", container.exit_code.value_or(0),
             telling ? cat(" (", reason, ')') : "");
}

Conclusion judge_container(const Record& record) {
  const std::string exit = cat("it exited", record.exit_code ? cat(" with code ", *record.exit_code) : "",
                               record.out_of_memory ? ", out of memory" : "");
  if (record.removing) return waiting_for("Docker to remove it", redact(record.error));
  if (record.restarting) return {Progress::failing, exit + ", and Docker starts it again after a delay"};
  if (!record.error.empty() && !record.runs())
    return {Progress::failing, "its start failed", redact(record.error)};
  switch (record.state) {
    case ContainerState::running:
      return {Progress::running,
              record.unhealthy ? "it runs, but its own health check fails" : "it waits for nothing"};
    case ContainerState::paused:
      return waiting_for("whoever paused it to unpause it");
    case ContainerState::created:
      return waiting_for("someone to start it");
    case ContainerState::exited:
      return {Progress::finished, exit};
    case ContainerState::unknown:
      break;
  }
  return {Progress::unknown, "its runtime says neither that it runs nor that it has exited"};
}

Conclusion judge_finished(const PodObject& object) {
  std::vector<std::string> parts{object.phase == "Succeeded" ? "it has succeeded" : "it has failed"};
  std::string cause = object.message;
  for (const ReportedContainer& container : object.containers) {
    if (container.exit_code.value_or(0) != 0) parts.push_back(describe_exit(container));
    if (cause.empty()) cause = container.start_error;
  }
  return {Progress::finished, join(parts, "; "), redact(cause)};
}

// Between two of its runs, the status shows the exit and not yet the back-off.
std::optional<Conclusion> find_crash_loop(const PodObject& object) {
  for (const ReportedContainer& container : object.containers) {
    const auto spec =
        std::ranges::find(object.status.containers, container.name, &pods::ContainerStatus::name);
    const bool restarts =
        spec != object.status.containers.end() && !spec->finished && container.state == "terminated";
    if (!restarts && container.reason != "CrashLoopBackOff") continue;
    return Conclusion{Progress::failing,
                      describe_exit(container) + ", and the kubelet starts it again after a delay",
                      redact(container.start_error),
                      container.start_error.empty() ? "read its log; the node is not at fault"
                                                    : "mend what the error names"};
  }
  return std::nullopt;
}

Conclusion judge_by_status(const PodObject& object) {
  for (const pods::ContainerStatus& spec : object.status.containers) {
    const auto container = std::ranges::find(object.containers, spec.name, &ReportedContainer::name);
    if (container == object.containers.end() || spec.finished) continue;
    if (spec.waiting)
      return waiting_for(cat("container ", spec.name, " to start (", container->reason, ')'),
                         redact(container->message));
    if (spec.blocks_later_ones) return waiting_for(cat("its init container ", spec.name, " to finish"));
  }
  if (object.containers.empty()) return waiting_for("the kubelet to take it up");
  for (const ReportedContainer& container : object.containers) {
    if (container.state == "running" && !container.ready)
      return {Progress::running,
              cat("it runs, but container ", container.name, " has not passed its own probes")};
  }
  return {Progress::running, "it waits for nothing"};
}

class Judge {
 public:
  Judge(const Context& context, const Facts& facts) : context_(context), facts_(facts) {}

  Conclusion conclude() const {
    if (const Finding* fault = find_own(true)) return stuck(*fault);
    if (auto unkillable = find_unkillable()) return *unkillable;
    if (auto held = find_finalizers()) return *held;

    Conclusion phase = judge_phase();
    if (phase.progress == Progress::finished) return phase;
    if (const std::optional<Finding> outage = find_outage(phase)) return stuck(*outage);
    if (phase.progress == Progress::stuck) return phase;
    if (const Finding* wait = find_own(false))
      return {
          .progress = Progress::waiting, .message = wait->message, .cause = wait->cause, .finding = *wait};
    return find_pending_call().value_or(phase);
  }

 private:
  const Finding* find(const Reason& reason) const {
    const auto found = std::ranges::find(facts_.findings, reason, &Finding::reason);
    return found == facts_.findings.end() ? nullptr : &*found;
  }

  const Finding* find_own(bool fault) const {
    for (const Reason& reason : deepest_first) {
      for (const Finding& finding : facts_.findings) {
        if (finding.reason == reason && is_fault(finding) == fault) return &finding;
      }
    }
    return nullptr;
  }

  // Ends at the finding that explains this one, if there is one.
  Conclusion stuck(const Finding& symptom) const {
    const std::vector<Finding>& all = context_.previous.findings;
    const Finding* finding = &symptom;
    for (std::size_t depth = 0; depth < all.size() && !finding->cause_subject.empty(); ++depth) {
      const auto cause = std::ranges::find(all, finding->cause_subject, &Finding::subject);
      if (cause != all.end()) finding = &*cause;
    }
    Conclusion conclusion{Progress::stuck, finding->message, finding->cause, finding->remedy,
                          suggest_command(*finding, facts_, context_.node)};
    if (conclusion.command.line.starts_with("kill -CONT"))
      conclusion.remedy.insert(0, "a signal has stopped it, so let it continue; failing that, ");
    // The checks name a daemon that was stopped on purpose without raising a finding.
    if (!finding->subject.empty()) {
      conclusion.finding = *finding;
    } else if (!finding->unit.empty()) {
      conclusion.command = {"systemctl start " + mounts::shell_word(finding->unit),
                            "someone may have stopped it on purpose"};
    }
    return conclusion;
  }

  std::optional<Conclusion> find_unkillable() const {
    for (const Process& process : facts_.processes.members) {
      // A process that is ending passes through state D too, so it must have been seen to stay there.
      if (!process.info.kill_pending || !facts_.blocked) continue;
      return Conclusion{Progress::stuck, process.info.description + ", where SIGKILL cannot end it", "",
                        cat("see in /proc/", process.info.id.pid,
                            "/stack what it waits for, and restore that device or server, or reboot")};
    }
    return std::nullopt;
  }

  std::optional<pods::ApiPod> deleted_pod() const {
    // The checks and `explain` each list the pods, and either list may fail. A mirror's deletion stops
    // nothing.
    if (const std::optional<PodObject>& pod = workload_.object;
        pod && pod->deleted && pod->uid == pod->api_uid) {
      return pods::ApiPod{pod->uid, pod->name, context_.now + (*pod->deleted - context_.wall),
                          pod->status.grace == 0s, pod->finalizers};
    }
    const std::optional<Time> deleted_at = tasks::deletion_of(context_.node, workload_.pod_uid);
    if (!deleted_at) return std::nullopt;
    return pods::ApiPod{workload_.pod_uid, workload_.pod, deleted_at};
  }

  std::optional<Conclusion> find_finalizers() const {
    const std::optional<pods::ApiPod> pod = deleted_pod();
    if (!pod || !pods::only_finalizers_hold(context_, *pod, pods::find_remains(context_.node, pod->uid)))
      return std::nullopt;
    Finding held{.message = "it has ended on this node"};
    pods::blame_finalizers(*pod, held);
    const Finding* overdue = find(reasons::PodStuckTerminating);
    if (overdue == nullptr) return Conclusion{Progress::waiting, held.message, held.cause};
    return Conclusion{Progress::stuck,
                      held.message,
                      held.cause,
                      held.remedy,
                      workload_.object ? remove_finalizers(*workload_.object) : ShellCommand{},
                      *overdue};
  }

  // With its runtime down, a workload can be neither started nor stopped. Only one that waits needs the
  // kubelet.
  std::optional<Finding> find_outage(const Conclusion& phase) const {
    const NodeView& node = context_.node;
    const Runtime* runtime = workload_.is_pod() ? kubelet_runtime(node) : nullptr;
    if (runtime == nullptr && !workload_.records.empty())
      runtime = node.find_runtime(workload_.records[0].runtime);
    std::optional<Finding> outage;
    for (std::size_t depth = 0; runtime != nullptr && depth < node.runtimes.size(); ++depth) {
      if (runtime->health == Health::stopped)
        outage = Finding{.unit = runtime->unit, .message = runtime->name + " has been stopped"};
      for (const Finding& finding : context_.previous.findings) {
        const bool only_cri =
            finding.reason == reasons::CriUnavailable || finding.reason == reasons::ListTooLarge;
        if (finding.reason.check != checks::list || (only_cri && !workload_.is_pod())) continue;
        if (finding.runtime == runtime->name && is_fault(finding)) outage = finding;
      }
      runtime = node.find_runtime(runtime->depends_on);
    }
    if (outage || !workload_.is_pod() || phase.progress == Progress::running ||
        phase.progress == Progress::failing)
      return outage;
    outage = pods::find_blocker(context_, workload_.pod_uid);
    if (outage && outage->subject.empty())
      outage->unit = node.kubelet ? node.kubelet->unit : "kubelet.service";
    return outage;
  }

  // What is under way, and too young for a finding.
  std::optional<Conclusion> find_pending_call() const {
    const auto call = [this](const std::string& what, const tasks::ProcessInfo& process) {
      const auto lock = facts_.locks.find(process.id.pid);
      return waiting_for(cat(what, " (pid ", process.id.pid, "), which has run for ", process.age),
                         lock == facts_.locks.end() ? "" : describe(lock->second, context_.node));
    };
    if (!facts_.cni_calls.empty()) {
      const tasks::CniCall& cni = facts_.cni_calls.front();
      return call(cat(cni.command, " of the CNI plugin ", base_name(cni.plugin)), cni.process);
    }
    // A healthy pod runs runc for each probe.
    for (const tasks::OciCall& oci : facts_.oci_calls) {
      if (oci.starts() || oci.process.age >= 2s)
        return call(cat('"', base_name(oci.program), ' ', oci.verb, '"'), oci.process);
    }
    for (const ProbedShim& shim : facts_.shims) {
      if (is_silent(shim))
        return waiting_for(cat("its shim (pid ", shim.shim.process.pid, "), which does not answer"));
    }
    if (facts_.blocked) return waiting_for("the kernel", facts_.blocked->description);
    return std::nullopt;
  }

  Conclusion judge_phase() const {
    if (!workload_.is_pod()) return find_start_wait().value_or(judge_container(workload_.records.front()));
    if (const std::optional<pods::ApiPod> pod = deleted_pod()) return judge_deleted(*pod);
    // A pod that was force-deleted, is static or has finished, and that the kubelet has long failed to end.
    if (const Finding* failed = find(reasons::PodStuckTerminating); failed != nullptr && failed->since)
      return stuck(*failed);
    const std::optional<PodObject>& object = workload_.object;
    if (!object) return find_start_wait().value_or(judge_without_object());
    if (object->status.terminal && facts_.cni_calls.empty()) return judge_finished(*object);
    if (auto crash_loop = find_crash_loop(*object)) return *crash_loop;
    return find_start_wait().value_or(judge_by_status(*object));
  }

  std::optional<Conclusion> find_start_wait() const {
    const auto found = context_.node.starting.find(workload_.id());
    if (found == context_.node.starting.end()) return std::nullopt;
    const StartWait& wait = found->second;
    // Docker does not try again, so the container's own record says what came of a failed start.
    if (!workload_.is_pod() && !wait.error.empty()) return std::nullopt;
    Conclusion conclusion = waiting_for(wait.waits_for, redact(wait.error));
    // The starts check also excuses a wait for the cluster: for its API server, or for the node's network.
    const bool needs_cluster = wait.stage == PodStage::admission || wait.stage == PodStage::network ||
                               (context_.node.api.target && !context_.node.pods_current);
    if (!wait.own_fault.empty() && !wait.error.empty() && !needs_cluster) {
      conclusion.progress = Progress::failing;
      conclusion.remedy =
          "mend what the error names; it is not counted against the node, since " + wait.own_fault;
      return conclusion;
    }
    const Finding* lasting = find(reasons::PodsCannotStart);
    // A long wait without an error, such as a large pull, may still end.
    if (lasting == nullptr && !wait.error.empty()) lasting = find(reasons::PodStuckCreating);
    if (lasting == nullptr) return conclusion;
    if (!lasting->cause_subject.empty()) return stuck(*lasting);
    return Conclusion{
        .progress = Progress::stuck,
        .message = conclusion.message,
        // PodsCannotStart quotes the error of only one pod.
        .cause = wait.error.empty() || lasting->pod_uid == workload_.id() ? lasting->cause : conclusion.cause,
        .remedy = wait.error.empty() ? "find what that step waits for" : "mend what the error names",
        .finding = *lasting};
  }

  Conclusion judge_deleted(const pods::ApiPod& pod) const {
    const Finding* overdue = find(reasons::PodStuckTerminating);
    if (overdue != nullptr && is_fault(*overdue)) return stuck(*overdue);
    if (overdue != nullptr)
      return {Progress::waiting, "it is deleted, and past its grace period", overdue->cause};
    pods::Remains remains = pods::find_remains(context_.node, pod.uid);
    remains.folder = workload_.folder;
    const Duration grace_left = pod.deleted_at.value_or(context_.now) - context_.now;
    const auto wait = workload_.object ? pods::find_wait(context_, pod, workload_.object->status, remains, {})
                                       : std::nullopt;
    const std::string grace = grace_left > 0s ? cat(", ", grace_left, " of its grace period is left") : "";
    return {Progress::waiting, cat("it is deleted", grace, ", and it waits for ",
                                   wait ? wait->what : "the kubelet to finish its work on it")};
  }

  Conclusion judge_without_object() const {
    const bool runs =
        std::ranges::any_of(workload_.records, [](const Record& it) { return it.runs() && !it.sandbox; });
    const bool remains = workload_.runs() || !workload_.folder.volumes.empty() || !facts_.cni_calls.empty();
    // The API server hands out UUIDs; the kubelet names a static pod by a hash.
    const bool is_static = !contains(workload_.pod_uid, "-");
    if (context_.node.pods_current && !is_static && !context_.node.pods.contains(workload_.pod_uid)) {
      if (!remains)
        return {Progress::finished, "it is deleted, and only records that the kubelet collects are left"};
      return {Progress::waiting, cat("the API server no longer has it, and it waits for the kubelet to ",
                                     workload_.runs() ? "stop it" : "remove its network and volumes")};
    }
    if (runs)
      return {Progress::running, is_static ? "it waits for nothing"
                                           : "it runs; only the API server could say whether it is deleted"};
    if (!remains) return {Progress::finished, "nothing of it runs, and it has no volumes"};
    return {Progress::unknown,
            "none of its containers runs; only its API object could say whether it starts or ends"};
  }

  const Context& context_;
  const Facts& facts_;
  const Workload& workload_ = facts_.workload;
};

}  // namespace

std::vector<Finding> select_findings(const Context& context, const Facts& facts) {
  const Workload& workload = facts.workload;
  const std::set<std::string> ids = workload.record_ids();
  const auto binds = [&workload](const std::string& mount) {
    return std::ranges::any_of(workload.records, [&mount](const Record& record) {
      return record.state != ContainerState::exited &&
             std::ranges::any_of(record.binds,
                                 [&mount](const std::string& path) { return is_within(path, mount); });
    });
  };
  std::vector<Finding> findings;
  for (const Finding& finding : context.previous.findings) {
    const bool names_pod =
        workload.is_pod() && (finding.pod_uid == workload.pod_uid ||
                              std::ranges::count(finding.affected_pod_uids, workload.pod_uid) > 0);
    // One finding for most of the shims names no Docker container.
    const bool has_shim = finding.subject.starts_with(checks::common_cause_prefix) &&
                          std::ranges::any_of(facts.shims, is_silent);
    const bool has_mount = finding.reason == reasons::MountHung && is_fault(finding) && binds(finding.path);
    if (names_pod || ids.contains(finding.container) || has_shim || has_mount) findings.push_back(finding);
  }
  return findings;
}

Conclusion conclude(const Context& context, const Facts& facts) {
  return Judge(context, facts).conclude();
}

}  // namespace watchdog::explanation
