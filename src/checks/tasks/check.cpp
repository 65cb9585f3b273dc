#include <algorithm>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/tasks/cni_watch.h"
#include "checks/tasks/findings.h"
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
    if (!context.once) {
      for (const Runtime& runtime : context.node.runtimes) ghosts_[runtime.name].look_at(suspects, runtime);
      add_deleted_pods(context, settings, suspects);
      if (!suspects.empty()) sweep_.look_at(suspects, context.now, settings);
    }
    sweep_.advance(context, settings);
    for (const Runtime& runtime : context.node.runtimes) {
      const bool counted = sweep_.counted_at() || !sweep_.error().empty();
      if (counted && keeps_records(runtime))
        ghosts_[runtime.name].advance(context, settings, runtime, sweep_);
    }
    publish_stuck_shims(context, sweep_);
    publish_answers(context);
    cni_.advance(context, sweep_);

    // After our own restart, an incident must not look cleared just because its streak is being rebuilt.
    const Duration longest_streak = 2 * (settings.failure_threshold + 1) * settings.timeout;
    warm_ = warm_ || !undecided(context) || (!context.once && context.now >= *began_ + longest_streak);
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
    report_wedges(context, sweep_, report);
    report_frozen_and_leaked(context, sweep_, report);
    cni_.report(context, sweep_, report);
    for (const Runtime& runtime : context.node.runtimes) {
      const auto ghosts = ghosts_.find(runtime.name);
      if (ghosts != ghosts_.end()) report_ghosts(context, runtime, ghosts->second, sweep_, report);
      report_status(context, runtime, ghosts != ghosts_.end() ? ghosts->second.error() : "", report);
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
      auto& [health, process, troubled_since] = daemons_[runtime.name];
      const bool troubled = runtime.health == Health::failing || runtime.health == Health::starting;
      if (troubled && health != runtime.health && !context.once) {
        sweep_.start_over(context.now);
        troubled_since = context.now;
      }
      if (!troubled) troubled_since.reset();
      if (process != runtime.process) sweep_.hurry_census();
      health = runtime.health;
      process = runtime.process;
    }
  }

  void publish_answers(Context& context) {
    const auto is_deleted = [](const auto& pod) { return pod.second.deleted_at.has_value(); };
    const bool wanted = !suspected_.empty() || std::ranges::any_of(context.node.pods, is_deleted);
    std::set<std::string> listed_suspects;
    for (Runtime& runtime : context.node.runtimes) {
      const std::optional<Time> since = daemons_[runtime.name].troubled_since;
      runtime.shims_pending = since && sweep_.is_pending(context, runtime.name, *since);
      runtime.shim_answered_at.clear();
      if (!wanted) continue;
      const auto publish = [&](const std::string& id, const std::string& sandbox,
                               const std::string& pod_uid) {
        if (suspected_.contains(id)) {
          listed_suspects.insert(id);
        } else if (!deletion_of(context.node, pod_uid)) {
          return;
        }
        const WatchedShim* watched = sweep_.find_by_task(id);
        if (watched == nullptr) watched = sweep_.find_by_task(sandbox);
        if (watched != nullptr && watched->look_began && watched->look.answer == ShimAnswer::answered)
          runtime.shim_answered_at[id] = *watched->look_began;
      };
      for (const Sandbox& each : runtime.inventory.sandboxes) publish(each.id, each.id, each.pod_uid);
      for (const Container& each : runtime.inventory.containers)
        publish(each.id, each.sandbox_id, each.pod_uid);
    }
    suspected_ = std::move(listed_suspects);
  }

  // A deleted pod is looked at once at first, and then again and again once it should have gone.
  void add_deleted_pods(const Context& context, const CheckPolicy& settings,
                        std::set<std::string>& suspects) {
    std::erase_if(deleted_, [&](const auto& entry) { return !context.node.pods.contains(entry.first); });
    for (const auto& [uid, pod] : context.node.pods) {
      if (!pod.deleted_at || context.now < deleted_[uid]) continue;
      deleted_[uid] = std::max(*pod.deleted_at, context.now) + settings.timeout;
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
      const bool counted_since = sweep_.counted_at() > *pod.deleted_at;
      if (!listed && !counted_since) sweep_.hurry_census();
    }
  }

  bool undecided(const Context& context) const {
    if (sweep_.undecided(context.settings(info()))) return true;
    return std::ranges::any_of(context.node.runtimes, [&](const Runtime& runtime) {
      if (!keeps_records(runtime)) return false;
      if (runtime.health != Health::answering) return runtime.health == Health::unknown && !context.once;
      const auto ghosts = ghosts_.find(runtime.name);
      return ghosts == ghosts_.end() || ghosts->second.undecided(context);
    });
  }

  void report_status(const Context& context, const Runtime& runtime, const std::string& status_error,
                     Report& report) const {
    CheckStatus status{.check = info(), .runtime = runtime.name};
    std::size_t shims = 0;
    std::size_t silent = 0;
    std::string remark;
    bool inconclusive = false;
    bool unconfirmed = false;
    for (const auto& [pid, watched] : sweep_.shims()) {
      if (watched.runtime != runtime.name) continue;
      ++shims;
      silent += watched.look.answer == ShimAnswer::silent ? 1 : 0;
      status.streak = std::max(status.streak, watched.misses.count);
      if (watched.look.oci_call) remark = cat("; pid ", pid, " waits for its OCI runtime");
      if (!watched.look.error.empty()) remark = cat("; pid ", pid, " cannot be asked: ", watched.look.error);
      if (watched.waits.count > 0) remark = cat("; pid ", pid, " waits for ", watched.waits_for);
      const std::optional<OciCall>& call = watched.look.oci_call;
      const bool young_runc =
          call && !watched.blocked && watched.waits.count == 0 && watched.misses.count == 0;
      inconclusive =
          inconclusive || (context.once && young_runc && !call->starts() && call->verb != "delete");
      unconfirmed = unconfirmed || watched.misses.count > 0;
      inconclusive =
          inconclusive || (watched.look.answer == ShimAnswer::unreachable && watched.misses.count > 0);
    }
    // A shim that has begun to miss is not healthy, but must not hold up the repair of another.
    inconclusive =
        inconclusive ||
        (unconfirmed && std::ranges::none_of(report.findings, [&](const Finding& finding) {
           return finding.severity == Severity::critical && covers(status, finding.reason, finding.runtime);
         }));
    const std::string error = sweep_.error().empty() ? status_error : sweep_.error();
    const bool decided = context.once ? !undecided(context) : warm_;
    status.verdict = error.empty() && decided && !inconclusive ? Verdict::healthy : Verdict::unknown;
    status.idle = runtime.health == Health::stopped && shims == 0;
    if (!error.empty()) {
      status.detail = error;
    } else if (!decided) {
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
  };

  ShimSweep sweep_;
  CniWatch cni_;
  std::set<std::string> suspected_;           // Kept for as long as the runtime lists them.
  std::map<std::string, GhostWatch> ghosts_;  // By runtime.
  std::map<std::string, Daemon> daemons_;     // As of the last step.
  std::map<std::string, Time> deleted_;       // When to look again, by pod uid.
  std::optional<Time> began_;
  bool warm_ = false;
};

}  // namespace
}  // namespace tasks

void add_tasks_module(Modules& modules) {
  modules.checks.push_back(std::make_unique<tasks::TasksCheck>());
  modules.keys.insert(modules.keys.end(),
                      {tasks::common_cause_share, tasks::max_wait, tasks::deletion_wait,
                       tasks::oci_call_limit, tasks::oci_start_limit, tasks::cni_limit, tasks::cni_cancel_age,
                       tasks::cni_kill_age, tasks::leak_limit, tasks::status_silence_limit});
  modules.add(reasons::of_tasks);
}

}  // namespace watchdog
