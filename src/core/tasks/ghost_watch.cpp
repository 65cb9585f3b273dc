#include "core/tasks/ghost_watch.h"

#include <algorithm>

#include "base/text.h"
#include "core/tasks/keys.h"
#include "core/tasks/workload.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t records_per_job = 256;

// Asking Docker about such a container only queues one more request behind its lock.
bool has_silent_shim(const ShimSweep& sweep, const std::string& id) {
  const WatchedShim* watched = sweep.find_by_task(id);
  return watched != nullptr && watched->look.answer == ShimAnswer::silent;
}

// The mounts check looks at a deleted pod only from the end of its grace period.
constexpr Duration time_to_find_busy_rootfs = 30s;
// containerd tries the deletion again after a back-off of up to 5 minutes, and a removal only waits for that.
constexpr Duration time_to_retry_deletion = 6min;

bool has_busy_rootfs(const Context& context, const std::string& id) {
  return std::ranges::any_of(context.previous.findings, [&id](const Finding& finding) {
    return finding.reason == Reason::MountBusy && finding.container == id;
  });
}

}  // namespace

bool is_confirmed(const Context& context, const Ghost& ghost) {
  if (ghost.look.state == RecordState::silent) {
    return context.once ||
           context.now - ghost.sightings.since >= context.policy.duration(status_silence_limit);
  }
  return ghost.sightings.count >= std::max(2, context.settings(CheckName::tasks).failure_threshold);
}

bool awaits_its_shim(const Context& context, const ShimSweep& sweep, const Ghost& ghost) {
  if (context.once || ghost.look.state != RecordState::no_process) return false;
  const WatchedShim* watched = sweep.find_by_task(ghost.record.id);
  return watched != nullptr && watched->look_began < ghost.sightings.since;
}

bool may_wait_for_its_rootfs(const Context& context, const Runtime& runtime, const Ghost& ghost) {
  if (ghost.look.state != RecordState::no_process) return false;
  if (has_busy_rootfs(context, ghost.record.id)) return true;
  if (context.once) return false;
  const std::optional<Time> deleted_at =
      deletion_of(context.node, identify(runtime, ghost.record.id).pod_uid);
  return deleted_at > context.now - time_to_find_busy_rootfs ||
         ghost.rootfs_busy_at > context.now - time_to_retry_deletion;
}

void GhostWatch::advance(Context& context, const CheckPolicy& settings, const Runtime& runtime,
                         ShimSweep& sweep) {
  if (asking_ || runtime.health != Health::answering) return;
  if (!candidates_.empty() || !suspects_.empty()) context.keep_pace(settings.timeout);
  if (!round_started_ || (!context.once && context.now >= *round_started_ + settings.period)) {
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
    const bool alive = living.contains(container.id);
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
}

void GhostWatch::ask(Context& context, const CheckPolicy& settings, const Runtime& runtime,
                     ShimSweep& sweep) {
  StatusProbe probe{.endpoint = runtime.endpoint, .daemon = runtime.process, .patience = settings.timeout};
  while (!queue_.empty() && probe.records.size() < records_per_job) {
    probe.records.push_back(std::move(queue_.extract(queue_.begin()).mapped()));
  }
  asking_ = true;
  context.ask(probe, runtime.name, 3 * settings.timeout + 2s,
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
                    sweep.look_at({id}, later.now, later.settings(CheckName::tasks));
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
  const CheckPolicy settings = context.settings(CheckName::tasks);
  if (look.state == RecordState::failed) {
    if (const auto known = candidates_.find(asked.id); known != candidates_.end()) {
      known->second.last_look_failed = true;
      known->second.due = context.now + (context.once ? forever : settings.timeout);
    }
    return;
  }
  Ghost& ghost = candidates_[asked.id];
  ghost.last_look_failed = false;
  // Another pid means that it was started again in between.
  if (ghost.look.state != look.state || ghost.look.pid != look.pid) ghost.sightings = {};
  ghost.record = asked;
  ghost.look = std::move(look);
  ghost.sightings.note(true, asked_at);
  if (has_busy_rootfs(context, asked.id)) ghost.rootfs_busy_at = context.now;

  if (context.once && is_confirmed(context, ghost)) {
    ghost.due = context.now + forever;
  } else {
    ghost.due = context.now + (ghost.look.state == RecordState::silent ? settings.period : settings.timeout);
  }
}

bool GhostWatch::undecided(const Context& context) const {
  if (!round_started_ || asking_ || !queue_.empty()) return true;
  return std::ranges::any_of(candidates_, [&](const auto& entry) {
    const Ghost& ghost = entry.second;
    const bool given_up = ghost.due - context.now > forever / 2;
    return ghost.look.state != RecordState::silent && !given_up && !is_confirmed(context, ghost);
  });
}

}  // namespace watchdog::tasks
