#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/tasks/cni_monitor.h"
#include "checks/tasks/ghost_monitor.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"
#include "engine/modules.h"

namespace watchdog {
namespace tasks {
namespace {

// cri-dockerd only passes on what Docker says, and a containerd without CRI lists nothing.
bool keeps_records(const Runtime& runtime) {
  if (runtime.endpoint.kind == RuntimeKind::cri_dockerd) return runtime.depends_on.empty();
  return runtime.endpoint.kind == RuntimeKind::docker || runtime.endpoint.cri != CriApi::none;
}

class TasksCheck : public Check {
 public:
  CheckInfo info() const override { return checks::tasks; }

  void advance(Context& context) override {
    if (!context.node.discovered || context.node.runtimes.empty()) return;
    const CheckPolicy settings = context.settings(info());
    if (!began_) began_ = context.now;

    follow_daemons(context);
    std::set<std::string> suspects = std::exchange(context.node.suspects, {});
    suspected_.insert(suspects.begin(), suspects.end());
    for (const Runtime& runtime : context.node.runtimes) {
      if (!keeps_records(runtime)) continue;
      GhostMonitor& ghosts = ghosts_.try_emplace(runtime.name, runtime.name, shims_).first->second;
      ghosts.add_suspects(suspects, runtime);
      if (shims_.scanned_at() || !shims_.error().empty()) ghosts.advance(context, runtime);
    }
    add_deleted_pods(context, settings.timeout, suspects);
    shims_.probe_soon(context, suspects);
    shims_.advance(context);
    publish_stuck_shims(context, shims_);
    publish_answers(context);
    cni_.advance(context, shims_);

    // After our own restart, an incident must not look cleared just because its streak is being rebuilt.
    const Duration longest_streak = 2 * (settings.failure_threshold + 1) * settings.timeout;
    const bool all_listed = std::ranges::none_of(context.node.runtimes, [](const Runtime& runtime) {
      return keeps_records(runtime) && runtime.health == Health::unknown;
    });
    const bool can_wait = context.time_left() > longest_streak;
    warm_ = warm_ || ((all_listed || !can_wait) && !undecided(context)) ||
            context.now >= *began_ + longest_streak;
  }

  void withdraw(NodeView& node) const override {
    node.suspects.clear();
    for (Runtime& runtime : node.runtimes) {
      runtime.stuck_shims.clear();
      runtime.most_shims_stuck = false;
      runtime.shims_pending = false;
      runtime.runs_cni_plugin = false;
    }
  }

  void report(const Context& context, Report& report) const override {
    if (!began_) return;
    report_stuck_tasks(context, shims_, report);
    report_frozen_and_leaked(context, shims_, report);
    cni_.report(context, shims_, report);
    for (const Runtime& runtime : context.node.runtimes) {
      const auto entry = ghosts_.find(runtime.name);
      const GhostMonitor* ghosts = entry != ghosts_.end() ? &entry->second : nullptr;
      if (ghosts != nullptr) ghosts->report(context, runtime, report);
      report_status(context, runtime, ghosts, report);
    }
  }

  bool settled(const Context& context) const override {
    if (!context.node.discovered || !context.has_settled(checks::list)) return false;
    return context.node.runtimes.empty() || !undecided(context);
  }

 private:
  // A daemon in trouble is about to be restarted, and a stuck shim would block its start.
  void follow_daemons(const Context& context) {
    for (const Runtime& runtime : context.node.runtimes) {
      auto& [health, process, troubled_since, late] = daemons_[runtime.name];
      const bool troubled = runtime.health == Health::failing || runtime.health == Health::starting;
      const bool worse = troubled && health != runtime.health;
      const bool was_late = std::exchange(late, context.node.late_lists.contains(runtime.name));
      if (worse || (late && !was_late)) {
        shims_.rescan_now();
        shims_.probe_all(context.now);
      }
      if (worse) troubled_since = context.now;
      if (!troubled) troubled_since.reset();
      if (process != runtime.process) shims_.rescan_now();
      health = runtime.health;
      process = runtime.process;
    }
  }

  // Tells other checks whether a restart must wait, and which shims of suspects and deleted pods have
  // answered.
  void publish_answers(Context& context) {
    const bool wanted = !suspected_.empty() || !deleted_.empty();
    std::set<std::string> listed_suspects;
    for (Runtime& runtime : context.node.runtimes) {
      const std::optional<Time> since = daemons_[runtime.name].troubled_since;
      runtime.shims_pending = since && shims_.is_pending(context, runtime.name, *since);
      runtime.shim_answered_at.clear();
      if (!wanted) continue;
      const auto publish = [&](const std::string& id, const std::string& sandbox,
                               const std::string& pod_uid) {
        if (suspected_.contains(id)) {
          listed_suspects.insert(id);
        } else if (!context.node.pods_current || !deleted_.contains(pod_uid)) {
          return;
        }
        const TrackedShim* tracked = shims_.find_by_task(id);
        if (tracked == nullptr) tracked = shims_.find_by_task(sandbox);
        if (tracked != nullptr && tracked->status_asked_at && tracked->status.answer == ShimAnswer::answered)
          runtime.shim_answered_at[id] = *tracked->status_asked_at;
      };
      for (const Sandbox& each : runtime.inventory.sandboxes) publish(each.id, each.id, each.pod_uid);
      for (const Container& each : runtime.inventory.containers)
        publish(each.id, each.sandbox_id, each.pod_uid);
    }
    suspected_ = std::move(listed_suspects);
  }

  // Most deleted pods are gone within one interval. The others are probed then, and again and again once they
  // should have gone.
  void add_deleted_pods(Context& context, Duration interval, std::set<std::string>& suspects) {
    std::erase_if(deleted_, [&](const auto& entry) {
      const auto pod = context.node.pods.find(entry.first);
      return pod == context.node.pods.end() || !pod->second.deleted_at;
    });
    for (const auto& [uid, pod] : context.node.pods) {
      if (!pod.deleted_at) continue;
      Time& due = deleted_.try_emplace(uid, context.now + context.confirmation(interval)).first->second;
      if (context.now < due) continue;
      due = std::max(*pod.deleted_at, context.now) + interval;
      // Its CNI plugin may hang, and then no sandbox is listed.
      bool listed = false;
      for (const Runtime& runtime : context.node.runtimes) {
        for (const Sandbox& sandbox : runtime.inventory.sandboxes) {
          if (sandbox.pod_uid != uid || !sandbox.ready) continue;
          suspects.insert(sandbox.id);
          listed = true;
        }
        for (const Container& container : runtime.inventory.containers) {
          if (container.pod_uid == uid && container.state == ContainerState::running)
            suspects.insert(container.id);
        }
      }
      if (!listed && shims_.scanned_at() <= *pod.deleted_at) shims_.rescan_soon();
    }
    // Most pods have gone by then, and cost no step.
    for (const auto& [uid, due] : deleted_) context.wake_at(due + alert_tick);
  }

  bool undecided(const Context& context) const {
    return shims_.undecided(context) ||
           std::ranges::any_of(context.node.runtimes, [&](const Runtime& runtime) {
             if (!keeps_records(runtime) || runtime.health != Health::answering) return false;
             const auto ghosts = ghosts_.find(runtime.name);
             return ghosts == ghosts_.end() || ghosts->second.undecided(context);
           });
  }

  void report_status(const Context& context, const Runtime& runtime, const GhostMonitor* ghosts,
                     Report& report) const {
    CheckStatus status{.check = info(), .runtime = runtime.name};
    std::size_t shims = 0;
    std::size_t silent = 0;
    std::string remark;
    bool lost = false;      // A shim that was unresponsive now refuses connections.
    bool in_doubt = false;  // A shim has missed, or is silent with a runc that cannot be judged yet.
    const bool has_common_cause = std::ranges::any_of(report.findings, [](const Finding& finding) {
      return finding.subject.starts_with(checks::common_cause_prefix);
    });
    for (const auto& [pid, tracked] : shims_.by_pid()) {
      if (tracked.runtime != runtime.name) continue;
      ++shims;
      silent += tracked.is_silent() ? 1 : 0;
      status.streak = std::max(status.streak, tracked.misses.count);
      const std::optional<OciCall>& call = tracked.status.oci_call;
      if (call) remark = cat("; pid ", pid, " waits for its OCI runtime");
      if (!tracked.status.error.empty())
        remark = cat("; pid ", pid, " cannot be asked: ", tracked.status.error);
      if (tracked.waits.count > 0) remark = cat("; pid ", pid, " waits for ", tracked.waits_for);
      const bool young_runc =
          call && !call->may_last && !tracked.blocked && !call->starts() && call->verb != "delete";
      const bool finishing =
          call && !has_common_cause &&
          (shims_.had_common_cause(runtime.name) || shims_.had_common_cause(tracked.daemon));
      in_doubt = in_doubt || tracked.misses.count > 0 || young_runc || finishing;
      lost = lost || (tracked.status.answer == ShimAnswer::unreachable && tracked.misses.count > 0);
    }
    if (ghosts != nullptr && ghosts->is_in_doubt(context, runtime)) {
      in_doubt = true;
      remark = "; a ghost container cannot be judged at present";
    }
    // What is in doubt is not healthy, but must not hold up another repair.
    in_doubt =
        in_doubt && std::ranges::none_of(report.findings, [&](const Finding& finding) {
          return finding.severity == Severity::critical && covers(status, finding.reason, finding.runtime);
        });
    const std::string error = shims_.error().empty() && ghosts != nullptr ? ghosts->error() : shims_.error();
    status.verdict = error.empty() && warm_ && !lost && !in_doubt ? Verdict::healthy : Verdict::unknown;
    status.idle = runtime.health == Health::stopped && shims == 0;
    if (!error.empty()) {
      status.detail = error;
    } else if (!warm_) {
      status.detail = "the first sweep has not ended";
    } else if (shims > 0) {
      status.detail = cat(count_of(shims, "shim"), silent > 0 ? cat(", ", silent, " silent") : "", remark);
    }
    report.checks.push_back(std::move(status));
    report.gauges.push_back(
        {"shims", "Shim processes.", {{"runtime", runtime.name}}, static_cast<double>(shims)});
  }

  struct Daemon {
    Health health = Health::unknown;
    ProcessId process;
    std::optional<Time> troubled_since;
    bool late = false;
  };

  ShimMonitor shims_;
  CniMonitor cni_;
  std::set<std::string> suspected_;             // Kept for as long as the runtime lists them.
  std::map<std::string, GhostMonitor> ghosts_;  // By runtime.
  std::map<std::string, Daemon> daemons_;       // As of the last step.
  std::map<std::string, Time> deleted_;         // When to probe again, by pod uid.
  std::optional<Time> began_;
  bool warm_ = false;  // Everything has been probed often enough for a verdict.
};

}  // namespace
}  // namespace tasks

void add_tasks_module(Modules& modules) {
  modules.checks.push_back(std::make_unique<tasks::TasksCheck>());
  modules.keys.insert(modules.keys.end(), {tasks::common_cause_share, tasks::max_wait, tasks::deletion_wait,
                                           tasks::oci_call_limit, tasks::oci_start_limit, tasks::cni_limit,
                                           tasks::cni_cancel_age, tasks::cni_kill_age, tasks::leak_limit,
                                           tasks::status_silence_limit, tasks::ending_limit});
  modules.add(reasons::of_tasks);
}

}  // namespace watchdog
