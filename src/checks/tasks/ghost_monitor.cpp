#include "checks/tasks/ghost_monitor.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/mounts/pod_directory.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t records_per_job = 256;
// Docker subscribes to a restarted containerd's events only after some seconds, so one round is not enough.
constexpr int rounds_after_restart = 3;

std::string describe(const mounts::Holder& holder) {
  if (holder.kind == mounts::HolderKind::submount) return cat("the mount at ", printable(holder.path));
  const mounts::Occupant& who = holder.occupant;
  return cat("pid ", who.process.pid, " (", printable(who.command), who.unit.empty() ? "" : ", ",
             printable(who.unit), ")");
}

// A container that is being removed looks like a ghost for a moment, so a streak lasts at least one timeout.
Duration streak_length(const CheckPolicy& settings) {
  return std::max(1, settings.failure_threshold - 1) * settings.timeout;
}

Time silence_deadline(const Context& context, const Ghost& ghost) {
  return ghost.unexplained_since + context.confirmation(context.policy.duration(status_silence_limit));
}

}  // namespace

bool awaits_probe(const Context& context, const Ghost& ghost) {
  return ghost.status.state == RecordState::silent && ghost.status.waits_for.empty() &&
         ghost.seen_at < silence_deadline(context, ghost);
}

GhostMonitor::GhostMonitor(const std::string& runtime, ShimMonitor& shims)
    : shims_(shims),
      statuses_(runtime),
      exit_probe_(runtime),
      holder_search_(cat("ghosts of ", runtime)),
      errors_(runtime) {}

bool GhostMonitor::is_down(const Runtime& runtime) {
  return runtime.health != Health::answering && runtime.health != Health::unknown;
}

bool GhostMonitor::is_confirmed(const Context& context, const Ghost& ghost) {
  if (ghost.status.state == RecordState::silent)
    return ghost.streak.has_lasted(context.confirmation(context.policy.duration(status_silence_limit)),
                                   context.now);
  const CheckPolicy settings = context.settings(checks::tasks);
  return ghost.streak.count >= settings.failure_threshold &&
         ghost.streak.has_lasted(streak_length(settings), ghost.seen_at);
}

// Asking Docker about such a container only queues one more request behind its lock.
bool GhostMonitor::has_silent_shim(const std::string& id) const {
  const TrackedShim* tracked = shims_.find_by_task(id);
  return tracked != nullptr && tracked->is_silent();
}

// A shim that blocks while it deletes a task also leaves no process, and an earlier probe of it cannot tell.
bool GhostMonitor::awaits_its_shim(const Ghost& ghost) const {
  if (ghost.status.state != RecordState::no_process) return false;
  const TrackedShim* tracked = shims_.find_by_task(ghost.record.id);
  return tracked != nullptr && !tracked->is_silent() && tracked->status_asked_at < ghost.streak.since;
}

void GhostMonitor::add_suspects(const std::set<std::string>& ids, const Runtime& runtime) {
  for (const std::string& id : ids) {
    if (is_listed(runtime, id)) suspects_.insert(id);
  }
}

void GhostMonitor::advance(Context& context, const Runtime& runtime) {
  const CheckPolicy settings = context.settings(checks::tasks);
  if (context.policy_changed) {
    for (auto& [id, ghost] : candidates_) ghost.due = std::min(ghost.due, context.now + settings.timeout);
  }
  for (const Finding& finding : context.previous.findings) {
    if (finding.reason != reasons::GhostContainer || finding.severity != Severity::critical) continue;
    if (const auto ghost = candidates_.find(finding.container); ghost != candidates_.end())
      ghost->second.was_critical = true;
  }
  follow_containerd(context, runtime);
  find_rootfs_holders(context, runtime);
  read_errors(context);
  if (candidates_.empty() || runtime.unit.empty()) {
    unit_.reset();
  } else if ((unit_ ? *unit_ : unit_.emplace(runtime.unit)).due(context, 5s)) {
    unit_->start(context, {runtime.unit}, 5s);
  }

  if (statuses_.running() || runtime.health != Health::answering) return;
  if (!candidates_.empty() || quick_rounds_ > 0) context.keep_pace(settings.timeout);
  const Duration period = quick_rounds_ > 0 ? std::min(settings.timeout, settings.period) : settings.period;
  if (!round_started_ || context.now >= *round_started_ + context.period(period))
    start_round(context, runtime);
  if (!suspects_.empty() && context.is_due(suspects_asked_, settings.timeout)) {
    suspects_asked_ = context.now;
    for (const std::string& id : std::exchange(suspects_, {})) {
      const Workload workload = identify(runtime, id);
      if (!candidates_.contains(id) && !has_silent_shim(id))
        queue_[id] = {id, workload.sandbox, workload.running, true};
    }
  }
  std::erase_if(candidates_, [&](const auto& entry) {
    return entry.second.due <= context.now && has_silent_shim(entry.first);
  });
  for (const auto& [id, ghost] : candidates_) {
    if (ghost.due > context.now) continue;
    Record& record = queue_[id] = ghost.record;
    // Docker stands still while it lists its goroutines, which an ordinary removal is not worth.
    const Duration late =
        std::max(context.confirmation(context.policy.duration(ending_limit)), streak_length(settings));
    record.explain_removal =
        ghost.status.state == RecordState::removing && ghost.streak.has_lasted(late, context.now);
  }
  if (!queue_.empty()) probe(context, runtime);
}

void GhostMonitor::follow_containerd(Context& context, const Runtime& runtime) {
  std::erase_if(exits_, [&](const auto& entry) { return !identify(runtime, entry.first).running; });
  if (runtime.endpoint.kind == RuntimeKind::containerd) task_service_ = {runtime.endpoint.socket, "k8s.io"};
  if (runtime.endpoint.kind != RuntimeKind::docker) return;

  // Only a shim tells the namespace under userns-remap, or the socket of a containerd that is not tracked.
  const auto shim = std::ranges::find_if(
      shims_.by_pid(), [&](const auto& entry) { return entry.second.runtime == runtime.name; });
  if (shim != shims_.by_pid().end()) {
    task_service_ = {shim->second.shim.daemon_socket, shim->second.shim.containerd_namespace};
  } else if (task_service_.containerd_namespace.empty()) {
    task_service_.containerd_namespace = runtime.task_namespace.empty() ? "moby" : runtime.task_namespace;
  }

  const Runtime* containerd = context.node.find_runtime(runtime.depends_on);
  if (containerd == nullptr) return;
  task_service_.socket = is_down(*containerd) ? "" : containerd->endpoint.socket;
  if (containerd->health == Health::answering) {
    if (containerd_ && containerd_ != containerd->process) quick_rounds_ = rounds_after_restart;
    // No round begins while Docker does not answer, and it cannot subscribe then either.
    if (!containerd_ || quick_rounds_ == rounds_after_restart) containerd_since_ = context.wall;
    containerd_ = containerd->process;
  } else if (is_down(*containerd)) {
    const bool stopped = containerd->health == Health::stopped;
    save_exits(context, runtime, stopped ? context.settings(checks::tasks).timeout : 1s);
  }
}

// From 1.7 on, a containerd that starts deletes every stopped task, and with it the only copy of the exit
// code.
void GhostMonitor::save_exits(Context& context, const Runtime& docker, Duration period) {
  if (!exit_probe_.due(context, period)) return;
  ExitProbe request;
  for (const auto& [pid, tracked] : shims_.by_pid()) {
    if (tracked.runtime == docker.name && !tracked.is_silent()) request.shims.push_back(tracked.shim);
  }
  if (request.shims.empty()) return;
  exit_probe_.start(context, request, 5s, [this](Context&, const Result<ExitProbe::Reply>& exits) {
    for (const auto& [id, exit] : exits.value_or({})) exits_[id] = exit;
  });
}

// containerd cannot delete a task whose root file system is busy, and lists it as running until it has.
void GhostMonitor::find_rootfs_holders(Context& context, const Runtime& runtime) {
  if (runtime.endpoint.kind == RuntimeKind::docker) return;
  mounts::HolderSearch search;
  for (const auto& [id, ghost] : candidates_) {
    if (ghost.status.state == RecordState::no_process)
      search.pods[identify(runtime, id).pod_uid].push_back(id);
  }
  if (search.pods.empty() || !holder_search_.due(context, context.settings(checks::tasks).timeout)) return;
  search.folders = mounts::folders_of(context.node);
  holder_search_.start(context, search, 5s, [this](Context& later, const auto& busy) {
    if (!busy) return;
    for (auto& [id, ghost] : candidates_) {
      ghost.rootfs_holder.clear();
      for (const mounts::BusyMount& mount : *busy) {
        if (mount.known.purpose.container != id || mount.holders.empty()) continue;
        ghost.rootfs_holder = describe(mount.holders.front());
        ghost.unexplained_since = later.now;
      }
    }
  });
}

void GhostMonitor::read_errors(Context& context) {
  // The daemon may have logged its error well before the first probe that showed the fault.
  constexpr Duration lead = 10min;
  std::map<std::string, StopErrorQuery> queries;
  for (const auto& [id, ghost] : candidates_) {
    if (ghost.status.state != RecordState::no_status && is_confirmed(context, ghost))
      queries[id] = {{id}, ghost.streak.since - lead};
  }
  errors_.advance(context, std::move(queries));
}

// A container whose process /proc shows is seldom a ghost: it gets the cheap question, every other round.
void GhostMonitor::start_round(const Context& context, const Runtime& runtime) {
  std::set<std::string_view> living;
  std::set<std::string_view> silent;
  for (const auto& [pid, tracked] : shims_.by_pid()) {
    for (const Task& task : tracked.shim.tasks) {
      if (task.alive) living.insert(task.id);
      if (tracked.is_silent()) silent.insert(task.id);
    }
  }
  for (const Container& container : runtime.inventory.containers) {
    if (candidates_.contains(container.id) || silent.contains(container.id)) continue;
    const bool alive = living.contains(container.id) && quick_rounds_ == 0;
    if (alive && rounds_ > 0 && (std::hash<std::string>{}(container.id) + rounds_) % 2 == 0) continue;
    queue_[container.id] = {
        .id = container.id, .running = container.state == ContainerState::running, .thorough = !alive};
  }
  for (const Sandbox& sandbox : runtime.inventory.sandboxes) {
    if (living.contains(sandbox.id) || candidates_.contains(sandbox.id)) continue;
    queue_[sandbox.id] = {.id = sandbox.id, .sandbox = true};
  }
  std::erase_if(dead_, [&](const auto& entry) { return !is_listed(runtime, entry.first); });
  round_started_ = context.now;
  ++rounds_;
  if (quick_rounds_ > 0) --quick_rounds_;
}

void GhostMonitor::probe(Context& context, const Runtime& runtime) {
  const Duration timeout = context.settings(checks::tasks).timeout;
  StatusProbe request{runtime.endpoint, runtime.process, runtime.root_dir, task_service_, {}, timeout};
  while (!queue_.empty() && request.records.size() < records_per_job)
    request.records.push_back(std::move(queue_.extract(queue_.begin()).mapped()));
  const auto on_reply = [this, records = request.records](Context& later, Result<StatusProbe::Reply>& reply) {
    for (std::size_t index = 0; index < records.size(); ++index)
      record(later, records[index], reply ? std::move(reply->at(index)) : RecordStatus{RecordState::failed});
    for (const auto& [id, ghost] : candidates_) {
      if (awaits_its_shim(ghost)) shims_.probe_soon(later, {id});
    }
    if (!later.calm) later.wake_at(later.now);
  };
  statuses_.start(context, request, 4 * timeout + 2s, on_reply);
}

void GhostMonitor::record(const Context& context, const Record& asked, RecordStatus status) {
  const CheckPolicy settings = context.settings(checks::tasks);
  const auto known = candidates_.find(asked.id);
  if (status.state == RecordState::unasked) {
    if (context.time_left() > 2 * settings.timeout) queue_[asked.id] = asked;
    return;
  }
  if (status.state == RecordState::dead) {
    dead_[asked.id] = std::move(status.detail);
    candidates_.erase(asked.id);
    return;
  }
  if (status.state != RecordState::failed) dead_.erase(asked.id);
  if (status.state == RecordState::ok || status.state == RecordState::failed) {
    if (known == candidates_.end()) return;
    known->second.last_probe_failed = true;
    known->second.due = context.now + context.period(settings.timeout);
    if (status.state == RecordState::ok) candidates_.erase(known);
    return;
  }
  // Whether a new candidate still has a process decides if it may be removed.
  if (known == candidates_.end()) shims_.rescan_soon();

  Ghost& ghost = candidates_[asked.id];
  // Another pid means that it was started again in between, and another task state that the runtime is at
  // work.
  if (ghost.status.state != status.state || ghost.status.pid != status.pid ||
      ghost.status.task != status.task)
    ghost.streak.reset();
  ghost.seen_at = statuses_.started_at().value_or(context.now);
  if (ghost.streak.count == 0 || !status.waits_for.empty()) ghost.unexplained_since = ghost.seen_at;
  if (status.exit) exits_[asked.id] = *status.exit;
  ghost.streak.add(ghost.seen_at);
  ghost.last_probe_failed = false;
  ghost.record = asked;
  ghost.status = std::move(status);

  const bool silent = ghost.status.state == RecordState::silent;
  if (silent || is_confirmed(context, ghost)) {
    ghost.due =
        context.now + context.period(silent || asked.explain_removal ? settings.period : settings.timeout);
    if (awaits_probe(context, ghost)) ghost.due = std::min(ghost.due, silence_deadline(context, ghost));
  } else {
    // Most candidates are containers that are just ending, so ask again soon, and then less and less often.
    const Duration pause =
        std::max<Duration>(std::min((context.now - ghost.streak.since) / 2, settings.timeout), 200ms);
    ghost.due = std::min(context.now + pause, ghost.streak.since + streak_length(settings));
  }
}

// Any other failure is the daemon's, and the list check's to report.
std::string GhostMonitor::error() const {
  const std::optional<Error>& error = statuses_.error();
  return error && could_not_probe(*error) ? cat("cannot ask for statuses: ", error->message) : "";
}

bool GhostMonitor::is_in_doubt(const Context& context, const Runtime& runtime) const {
  const Runtime* containerd = context.node.find_runtime(runtime.depends_on);
  return std::ranges::any_of(candidates_, [&](const auto& entry) {
    const auto& [id, ghost] = entry;
    if (!ghost.was_critical || !is_listed(runtime, id)) return false;
    const bool task_unknown =
        ghost.status.state == RecordState::no_process && ghost.status.task == TaskState::unknown;
    return task_unknown || awaits_probe(context, ghost) || (containerd != nullptr && is_down(*containerd)) ||
           !is_confirmed(context, ghost) || awaits_its_shim(ghost);
  });
}

bool GhostMonitor::undecided(const Context& context) const {
  if (!round_started_ || statuses_.running() || !queue_.empty() || holder_search_.running() ||
      errors_.running())
    return true;
  return std::ranges::any_of(candidates_, [&](const auto& entry) {
    const Ghost& ghost = entry.second;
    return ghost.status.state != RecordState::silent && !ghost.last_probe_failed &&
           (!is_confirmed(context, ghost) || awaits_its_shim(ghost));
  });
}

}  // namespace watchdog::tasks
