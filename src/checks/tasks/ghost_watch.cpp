#include "checks/tasks/ghost_watch.h"

#include <algorithm>

#include "base/text.h"
#include "checks/mounts/jobs.h"
#include "checks/mounts/pod_directory.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"
#include "checks/tasks/workload.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t records_per_job = 256;
// Docker subscribes to a restarted containerd's events only after some seconds, so one round is not enough.
constexpr int rounds_after_restart = 3;

// Asking Docker about such a container only queues one more request behind its lock.
bool has_silent_shim(const ShimSweep& sweep, const std::string& id) {
  const WatchedShim* watched = sweep.find_by_task(id);
  return watched != nullptr && watched->look.answer == ShimAnswer::silent;
}

std::string describe(const mounts::Holder& holder) {
  if (holder.grip == mounts::Grip::submount) return cat("the mount at ", printable(holder.path));
  const mounts::Occupant& who = holder.occupant;
  return cat("pid ", who.process.pid, " (", printable(who.command), who.unit.empty() ? "" : ", ",
             printable(who.unit), ")");
}

}  // namespace

bool is_down(const Runtime& runtime) {
  return runtime.health != Health::answering && runtime.health != Health::unknown;
}

bool is_confirmed(const Context& context, const Ghost& ghost) {
  if (ghost.look.state == RecordState::silent) {
    return context.once ||
           context.now - ghost.sightings.since >= context.policy.duration(status_silence_limit);
  }
  return ghost.sightings.count >= std::max(2, context.settings(checks::tasks).failure_threshold);
}

bool awaits_its_shim(const Context& context, const ShimSweep& sweep, const Ghost& ghost) {
  if (context.once || ghost.look.state != RecordState::no_process) return false;
  const WatchedShim* watched = sweep.find_by_task(ghost.record.id);
  return watched != nullptr && watched->look_began < ghost.sightings.since;
}

void GhostWatch::advance(Context& context, const CheckPolicy& settings, const Runtime& runtime,
                         ShimSweep& sweep) {
  if (context.policy_changed) {
    for (auto& [id, ghost] : candidates_) ghost.due = std::min(ghost.due, context.now + settings.timeout);
  }
  follow_containerd(context, runtime, sweep);
  follow_unit(context, runtime);
  find_rootfs_holders(context, runtime);
  if (asking_ || runtime.health != Health::answering) return;
  if (!candidates_.empty() || !suspects_.empty() || quick_rounds_ > 0) context.keep_pace(settings.timeout);
  const Duration period = quick_rounds_ > 0 ? std::min(settings.timeout, settings.period) : settings.period;
  if (!round_started_ || (!context.once && context.now >= *round_started_ + period)) {
    plan_round(context, runtime, sweep);
  }
  if (!suspects_.empty() && context.now >= suspects_asked_ + settings.timeout) {
    suspects_asked_ = context.once ? context.now + forever : context.now;
    for (const std::string& id : std::exchange(suspects_, {})) {
      const Workload workload = identify(runtime, id);
      if (!candidates_.contains(id) && !has_silent_shim(sweep, id))
        queue_[id] = {id, workload.sandbox, workload.running, true};
    }
  }
  for (auto entry = candidates_.begin(); entry != candidates_.end();) {
    const auto& [id, ghost] = *entry;
    const bool due = ghost.due <= context.now;
    if (due && has_silent_shim(sweep, id)) {
      entry = candidates_.erase(entry);
      continue;
    }
    if (due) queue_[id] = ghost.record;
    ++entry;
  }
  if (!queue_.empty()) ask(context, settings, runtime, sweep);
}

void GhostWatch::follow_containerd(Context& context, const Runtime& runtime, const ShimSweep& sweep) {
  std::erase_if(exits_, [&](const auto& entry) { return !identify(runtime, entry.first).running; });
  if (runtime.endpoint.kind == RuntimeKind::containerd) task_service_ = {runtime.endpoint.socket, "k8s.io"};
  if (runtime.endpoint.kind != RuntimeKind::docker) return;

  // Only a shim tells the namespace under userns-remap, or the socket of a containerd that is not watched.
  const auto shim = std::ranges::find_if(
      sweep.shims(), [&](const auto& entry) { return entry.second.runtime == runtime.name; });
  if (shim != sweep.shims().end()) {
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
  } else if (is_down(*containerd) && !context.once) {
    const bool stopped = containerd->health == Health::stopped;
    save_exits(context, runtime, sweep, stopped ? context.settings(checks::tasks).timeout : 1s);
  }
}

// From 1.7 on, a containerd that starts deletes every stopped task, and with it the only copy of the exit
// code.
void GhostWatch::save_exits(Context& context, const Runtime& docker, const ShimSweep& sweep,
                            Duration period) {
  if (!exit_probe_.begin(context, period)) return;
  ExitProbe probe;
  for (const auto& [pid, watched] : sweep.shims()) {
    if (watched.runtime == docker.name && watched.look.answer != ShimAnswer::silent)
      probe.shims.push_back(watched.shim);
  }
  if (probe.shims.empty()) return exit_probe_.finish();
  context.ask(probe, docker.name, 5s, [this](Context&, const Result<ExitProbe::Reply>& exits) {
    exit_probe_.finish();
    if (!exits) return;
    for (const auto& [id, exit] : *exits) exits_[id] = exit;
  });
}

std::optional<TaskExit> GhostWatch::exit_of(const Ghost& ghost) const {
  const auto saved = exits_.find(ghost.record.id);
  if (saved != exits_.end() && saved->second.pid == ghost.look.pid) return saved->second;
  return ghost.look.exit;
}

void GhostWatch::follow_unit(Context& context, const Runtime& runtime) {
  if (candidates_.empty() || context.once || runtime.unit.empty()) return unit_.reset();
  if (!unit_probe_.begin(context, 5s)) return;
  context.ask(UnitProbe{runtime.unit}, runtime.unit, 5s, [this](Context&, const Result<UnitState>& state) {
    unit_probe_.finish();
    unit_ = state ? std::optional(*state) : std::nullopt;
  });
}

// containerd cannot delete a task whose root file system is busy, and lists it as running until it has.
void GhostWatch::find_rootfs_holders(Context& context, const Runtime& runtime) {
  if (runtime.endpoint.kind == RuntimeKind::docker) return;
  mounts::HolderSearch search;
  for (const auto& [id, ghost] : candidates_) {
    if (ghost.look.state == RecordState::no_process) search.pods[identify(runtime, id).pod_uid].push_back(id);
  }
  if (search.pods.empty() ||
      !holder_search_.begin(context, context.once ? forever : context.settings(checks::tasks).timeout))
    return;
  search.folders = mounts::folders_of(context.node);
  context.ask(search, cat("ghosts of ", runtime.name), 5s,
              [this](Context& later, const Result<mounts::HolderSearch::Reply>& busy) {
                holder_search_.finish();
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

void GhostWatch::look_at(const std::set<std::string>& ids, const Runtime& runtime) {
  for (const std::string& id : ids) {
    if (find_container(runtime, id) != nullptr || find_sandbox(runtime, id) != nullptr) suspects_.insert(id);
  }
}

// A container whose process /proc shows is seldom a ghost: it gets the cheap question, every other round.
void GhostWatch::plan_round(const Context& context, const Runtime& runtime, const ShimSweep& sweep) {
  const std::set<std::string> living = sweep.living_tasks();
  const bool any_silent = std::ranges::any_of(
      sweep.shims(), [](const auto& entry) { return entry.second.look.answer == ShimAnswer::silent; });
  for (const Container& container : runtime.inventory.containers) {
    if (candidates_.contains(container.id) || (any_silent && has_silent_shim(sweep, container.id))) continue;
    const bool alive = living.contains(container.id) && quick_rounds_ == 0;
    if (alive && rounds_ > 0 && (std::hash<std::string>{}(container.id) + rounds_) % 2 == 0) continue;
    queue_[container.id] = {
        .id = container.id, .running = container.state == ContainerState::running, .thorough = !alive};
  }
  for (const Sandbox& sandbox : runtime.inventory.sandboxes) {
    if (living.contains(sandbox.id) || candidates_.contains(sandbox.id)) continue;
    queue_[sandbox.id] = {.id = sandbox.id, .sandbox = true};
  }
  round_started_ = context.now;
  ++rounds_;
  if (quick_rounds_ > 0) --quick_rounds_;
}

void GhostWatch::ask(Context& context, const CheckPolicy& settings, const Runtime& runtime,
                     ShimSweep& sweep) {
  StatusProbe probe{.endpoint = runtime.endpoint,
                    .daemon = runtime.process,
                    .root_dir = runtime.root_dir,
                    .tasks = task_service_,
                    .patience = settings.timeout};
  while (!queue_.empty() && probe.records.size() < records_per_job) {
    probe.records.push_back(std::move(queue_.extract(queue_.begin()).mapped()));
  }
  asking_ = true;
  context.ask(probe, runtime.name, 4 * settings.timeout + 2s,
              [this, &sweep, records = probe.records, asked_at = context.now, pause = settings.timeout](
                  Context& later, Result<std::vector<RecordLook>> looks) {
                asking_ = false;
                // Any other failure is the daemon's, and the list check's to report.
                const bool ours = !looks && could_not_probe(looks.error());
                error_ = ours ? cat("cannot ask for statuses: ", looks.error().message) : "";
                const std::size_t before = candidates_.size();
                for (std::size_t index = 0; index < records.size(); ++index) {
                  if (looks) {
                    record(later, records[index], std::move(looks->at(index)), asked_at);
                  } else if (const auto ghost = candidates_.find(records[index].id);
                             ghost != candidates_.end()) {
                    ghost->second.due = later.now + (later.once ? forever : pause);
                  }
                }
                // Whether a new candidate still has a process decides if it may be removed.
                if (candidates_.size() > before) sweep.hurry_census();
                for (const auto& [id, ghost] : candidates_) {
                  if (awaits_its_shim(later, sweep, ghost))
                    sweep.look_at({id}, later.now, later.settings(checks::tasks));
                }
                later.wake_at(later.now);
              });
}

void GhostWatch::record(const Context& context, const Record& asked, RecordLook look, Time asked_at) {
  if (look.state == RecordState::unasked) {
    if (!context.once) queue_[asked.id] = asked;
    return;
  }
  if (look.state == RecordState::sound) {
    candidates_.erase(asked.id);
    return;
  }
  const CheckPolicy settings = context.settings(checks::tasks);
  if (look.state == RecordState::failed) {
    if (const auto known = candidates_.find(asked.id); known != candidates_.end()) {
      known->second.last_look_failed = true;
      known->second.due = context.now + (context.once ? forever : settings.timeout);
    }
    return;
  }
  Ghost& ghost = candidates_[asked.id];
  ghost.last_look_failed = false;
  // Another pid means that it was started again in between, and another task state that the runtime is at
  // work.
  if (ghost.look.state != look.state || ghost.look.pid != look.pid || ghost.look.task != look.task)
    ghost.sightings = {};
  if (ghost.sightings.count == 0 || !look.waits_for.empty()) ghost.unexplained_since = asked_at;
  if (look.exit) exits_[asked.id] = *look.exit;
  ghost.record = asked;
  ghost.look = std::move(look);
  // A container that is merely ending is gone in a moment, so `check` asks often, but counts only after the
  // timeout.
  const bool early = context.once && ghost.look.state != RecordState::silent &&
                     (ghost.sightings.count == 0 || asked_at < ghost.sightings.since + settings.timeout);
  if (!early || ghost.sightings.count == 0) ghost.sightings.note(true, asked_at);

  if (context.once && is_confirmed(context, ghost)) {
    ghost.due = context.now + forever;
  } else if (early) {
    ghost.due = context.now + 200ms;
  } else {
    ghost.due = context.now + (ghost.look.state == RecordState::silent ? settings.period : settings.timeout);
  }
}

bool GhostWatch::undecided(const Context& context) const {
  if (!round_started_ || asking_ || !queue_.empty() || (context.once && holder_search_.running()))
    return true;
  return std::ranges::any_of(candidates_, [&](const auto& entry) {
    const Ghost& ghost = entry.second;
    const bool given_up = ghost.due - context.now > forever / 2;
    return ghost.look.state != RecordState::silent && !given_up && !is_confirmed(context, ghost);
  });
}

}  // namespace watchdog::tasks
