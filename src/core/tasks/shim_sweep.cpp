#include "core/tasks/shim_sweep.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "core/tasks/keys.h"

namespace watchdog::tasks {
namespace {

constexpr int slots = 10;
constexpr std::size_t shims_per_job = 128;
constexpr Duration job_margin = 2s;
// Each question to a wedged shim costs it a goroutine or a place in its backlog, for good.
constexpr int misses_before_easing_off = 120;

const Runtime* daemon_of(const NodeView& node, const Shim& shim) {
  for (const Runtime& runtime : node.runtimes) {
    if (without_var(runtime.endpoint.socket) == without_var(shim.daemon_socket)) return &runtime;
  }
  // The endpoint may be a proxy, and Docker may run a containerd of its own.
  for (const Runtime& runtime : node.runtimes) {
    if (is_within(without_var(shim.bundle), without_var(runtime.state_dir))) return &runtime;
  }
  return nullptr;
}

const Runtime* runtime_of(const NodeView& node, const Shim& shim, const Runtime* daemon) {
  for (const Runtime& runtime : node.runtimes) {
    const bool above_daemon = daemon == nullptr || runtime.depends_on == daemon->name;
    if (above_daemon && runtime.owns_namespace(shim.containerd_namespace)) return &runtime;
  }
  return daemon;
}

Time next_turn(Time now, Duration period, int slot) {
  const Duration step = std::max<Duration>(period / slots, 1ms);
  const auto next = now.time_since_epoch() / step + 1;
  return Time{(next + (slot + slots - next % slots) % slots) * step};
}

bool serves(const Shim& shim, std::string_view id) {
  return std::ranges::find(shim.tasks, id, &Task::id) != shim.tasks.end();
}

bool is_suspect(const WatchedShim& watched) {
  return watched.look.answer == ShimAnswer::silent || watched.misses.count > 0 || watched.frozen.count > 0 ||
         watched.empty.count > 0;
}

// Whether a restart is disruptive must be known before the list has missed its own streak.
bool is_urgent(const Context& context, const WatchedShim& watched) {
  const Runtime* daemon = context.node.find_runtime(watched.daemon);
  return watched.silences.count > 0 && watched.silences.count < silences_to_block_a_restart &&
         daemon != nullptr && daemon->health == Health::failing;
}

}  // namespace

void ShimSweep::advance(Context& context, const CheckPolicy& settings) {
  const bool rested = context.once || context.now >= census_started_ + settings.timeout;
  if (!counting_ && (context.now >= census_due_ || (census_wanted_ && rested)))
    take_census(context, settings);

  bool following_up = census_wanted_ || !oci_calls_.empty() || !cni_calls_.empty();
  std::vector<WatchedShim*> urgent;
  std::vector<WatchedShim*> batch;
  for (auto& [pid, watched] : shims_) {
    following_up = following_up || is_suspect(watched);
    if (watched.asking || watched.due > context.now) continue;
    (is_urgent(context, watched) ? urgent : batch).push_back(&watched);
    if (batch.size() == shims_per_job) ask(context, settings.timeout, std::exchange(batch, {}));
    if (urgent.size() == shims_per_job) ask(context, settings.timeout / 2, std::exchange(urgent, {}));
  }
  if (!urgent.empty()) ask(context, settings.timeout / 2, urgent);
  if (!batch.empty()) ask(context, settings.timeout, batch);
  context.keep_pace(following_up ? settings.timeout : settings.period);
}

void ShimSweep::look_at(const std::set<std::string>& ids, Time now, const CheckPolicy& settings) {
  std::size_t found = 0;
  for (auto& [pid, watched] : shims_) {
    for (const Task& task : watched.shim.tasks) {
      if (!ids.contains(task.id)) continue;
      ++found;
      watched.due = std::min(watched.due, watched.asked_at ? *watched.asked_at + settings.timeout : now);
    }
  }
  if (found < ids.size()) hurry_census();
}

void ShimSweep::look_at_all(Time now) {
  for (auto& [pid, watched] : shims_) watched.due = std::min(watched.due, now);
}

void ShimSweep::take_census(Context& context, const CheckPolicy& settings) {
  CensusProbe probe;
  for (const Runtime& runtime : context.node.runtimes) {
    if (runtime.process.pid > 0) probe.daemons.push_back(runtime.process);
    if (!runtime.state_dir.empty()) probe.state_dirs.push_back(runtime.state_dir);
  }
  counting_ = true;
  census_wanted_ = false;
  census_started_ = context.now;
  context.ask(
      probe, "node", settings.timeout + job_margin, [this, settings](Context& later, Result<Census> census) {
        counting_ = false;
        census_error_ = census ? "" : cat("cannot read the node's processes: ", census.error().message);
        if (census) adopt(later, std::move(*census));
        plan_census(later, settings, census_started_);
        later.wake_at(later.now);
      });
}

void ShimSweep::adopt(Context& context, Census census) {
  std::map<int, WatchedShim> present;
  for (Shim& shim : census.shims) {
    const Runtime* daemon = daemon_of(context.node, shim);
    const Runtime* runtime = runtime_of(context.node, shim, daemon);
    if (runtime == nullptr) continue;
    WatchedShim& watched = present[shim.process.pid];
    const auto known = shims_.find(shim.process.pid);
    if (known != shims_.end() && known->second.shim.process == shim.process) {
      watched = std::move(known->second);
    } else {
      watched.started = context.now - shim.age;
      watched.slot = next_slot_ = (next_slot_ + 1) % slots;
      watched.due = context.now;
    }
    watched.runtime = runtime->name;
    watched.daemon = (daemon != nullptr ? daemon : runtime)->name;
    watched.shim = std::move(shim);
  }
  shims_ = std::move(present);
  oci_calls_ = std::move(census.oci_calls);
  cni_calls_ = std::move(census.cni_calls);
  counted_at_ = census_started_;
}

// A helper is judged only by an age that was measured, so the next census comes when one reaches its limit.
void ShimSweep::plan_census(const Context& context, const CheckPolicy& settings, Time started) {
  if (context.once) {
    census_due_ = started + forever;
    return;
  }
  census_due_ =
      started + (census_error_.empty() ? settings.period : std::min(settings.period, settings.timeout));
  const auto watch = [&](const Culprit& helper, Duration limit) {
    census_due_ =
        std::min(census_due_, context.now + (helper.age < limit ? limit - helper.age : settings.timeout));
  };
  for (const OciCall& call : oci_calls_) watch(call.process, context.policy.duration(oci_call_limit));
  for (const CniCall& call : cni_calls_) watch(call.process, context.policy.duration(cni_limit));
}

void ShimSweep::ask(Context& context, Duration patience, const std::vector<WatchedShim*>& batch) {
  ShimProbe probe{.patience = patience};
  std::vector<ProcessId> asked;
  for (WatchedShim* watched : batch) {
    watched->asking = true;
    watched->asked_at = context.now;
    probe.shims.push_back(watched->shim);
    asked.push_back(watched->shim.process);
  }
  context.ask(probe, cat(asked.front().pid), patience + job_margin,
              [this, asked](Context& later, Result<std::vector<ShimLook>> looks) {
                probe_error_ = looks ? "" : cat("cannot ask the shims: ", looks.error().message);
                for (std::size_t index = 0; index < asked.size(); ++index) {
                  const auto found = shims_.find(asked[index].pid);
                  if (found == shims_.end() || found->second.shim.process != asked[index]) continue;
                  found->second.asking = false;
                  if (looks) record(later, found->second, std::move(looks->at(index)));
                  plan_look(later, found->second);
                  if (found->second.look.answer == ShimAnswer::gone) shims_.erase(found);
                }
              });
}

void ShimSweep::record(const Context& context, WatchedShim& watched, ShimLook look) {
  const Time asked_at = watched.asked_at.value_or(context.now);
  const bool silent = look.answer == ShimAnswer::silent;
  // One silent shim may be the first of many, which must be known before anything is killed.
  if (silent && watched.look.answer != ShimAnswer::silent && !context.once) look_at_all(context.now);

  const CheckPolicy settings = context.settings(CheckName::tasks);
  // A runc that may last is never a finding itself, so it excuses the shim only for a while.
  const bool excused = look.oci_call && (!look.oci_call_may_last ||
                                         look.oci_call->age < context.policy.duration(oci_call_limit));
  watched.blocked = excused && look.oci_call->age >= settings.timeout;
  // A younger runc neither explains the silence nor leaves the shim to blame for it.
  const bool young_runc = excused && !watched.blocked;
  // Only an answer shows that an unresponsive shim has recovered.
  const bool unproven =
      look.answer == ShimAnswer::unreachable && watched.misses.count >= settings.failure_threshold;
  if (!young_runc && !unproven) watched.misses.note(silent && !watched.blocked, asked_at);
  watched.silences.note(silent, asked_at);
  if (look.oci_call && !look.oci_call_may_last &&
      std::ranges::count(oci_calls_, watched.shim.process.pid, &OciCall::caller) == 0) {
    hurry_census();
  }
  watched.frozen.note(!look.frozen.empty(), asked_at);
  watched.empty.note(look.empty, asked_at);
  watched.empty_at_first_sight = look.empty && (watched.empty_at_first_sight || !watched.looked_at);
  // Its list of tasks may be out of date.
  if (watched.empty.count == 1 && !context.once) hurry_census();
  watched.look_began = asked_at;
  watched.looked_at = context.now;
  watched.look = std::move(look);
}

void ShimSweep::plan_look(const Context& context, WatchedShim& watched) {
  const CheckPolicy settings = context.settings(CheckName::tasks);
  const bool old = context.now - watched.started >= context.policy.duration(leak_limit);
  if (context.once) {
    watched.due = context.now + (watched.empty.count == 1 && old && probe_error_.empty() ? 1s : forever);
    return;
  }
  watched.due = next_turn(context.now, settings.period, watched.slot);
  const bool suspect = is_suspect(watched) || !probe_error_.empty();
  if (suspect && watched.misses.count < misses_before_easing_off) {
    watched.due = std::min(watched.due, watched.asked_at.value_or(context.now) + settings.timeout);
  }
}

bool ShimSweep::has_looked_since(Time time) const {
  return std::ranges::all_of(shims_, [time](const auto& entry) { return entry.second.looked_at >= time; });
}

bool ShimSweep::undecided(const CheckPolicy& settings) const {
  if (counting_ || census_wanted_) return true;
  if (!counted_at_) return census_error_.empty();
  const auto unconfirmed = [&](const Streak& streak) {
    return streak.count > 0 && streak.count < settings.failure_threshold;
  };
  return std::ranges::any_of(shims_, [&](const auto& entry) {
    const WatchedShim& watched = entry.second;
    if (!watched.looked_at) return watched.asking || !watched.asked_at;
    const bool second_look_comes =
        watched.empty.count == 1 && watched.due <= *watched.looked_at + settings.timeout;
    return unconfirmed(watched.misses) || unconfirmed(watched.frozen) || second_look_comes;
  });
}

std::set<std::string> ShimSweep::living_tasks() const {
  std::set<std::string> ids;
  for (const auto& [pid, watched] : shims_) {
    for (const Task& task : watched.shim.tasks) {
      if (task.alive) ids.insert(task.id);
    }
  }
  return ids;
}

const WatchedShim* ShimSweep::find_by_task(std::string_view id) const {
  for (const auto& [pid, watched] : shims_) {
    if (serves(watched.shim, id)) return &watched;
  }
  return nullptr;
}

}  // namespace watchdog::tasks
