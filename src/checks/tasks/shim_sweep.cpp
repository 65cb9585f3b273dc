#include "checks/tasks/shim_sweep.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"
#include "checks/tasks/workload.h"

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

// What a silent shim holds its task's lock for, other than a call of runc that should return at once.
std::string harmless_wait(const ShimLook& look, Duration silence) {
  if (look.oci_call && !look.oci_call->may_last) return "";
  if (look.oci_call) {
    return cat('"', base_name(look.oci_call->program), ' ', look.oci_call->verb, "\" (pid ",
               look.oci_call->process.id.pid, ')');
  }
  if (!look.mount_call.empty()) return look.mount_call;
  // It drains the container's output and retries a busy unmount, each for a bounded time.
  return look.starting_or_ending && silence < 2 * usual_transition ? "a container's start or cleanup" : "";
}

// A pod that was force-deleted, or a static pod whose manifest is gone, has no deletionTimestamp.
bool is_unwanted(const NodeView& node, const WatchedShim& watched, const ShimLook& look) {
  const Runtime* runtime = node.find_runtime(watched.runtime);
  const Sandbox* sandbox = runtime != nullptr ? find_sandbox(*runtime, watched.shim.id) : nullptr;
  if (sandbox == nullptr) return false;
  if (sandbox->source == "api") return node.pods_current && !node.pods.contains(sandbox->pod_uid);
  // The kubelet appends the node's name to the one in the manifest.
  const auto defines = [&](const std::string& name) { return sandbox->pod.starts_with(name + '-'); };
  return sandbox->source == "file" && look.manifests && std::ranges::none_of(*look.manifests, defines);
}

// A failing daemon's restart waits for the verdict on its shims.
bool is_urgent(const Context& context, const WatchedShim& watched) {
  const Runtime* daemon = context.node.find_runtime(watched.daemon);
  return watched.silences.count > 0 && watched.silences.count < silences_to_block_a_restart &&
         daemon != nullptr && daemon->health == Health::failing;
}

}  // namespace

void ShimSweep::advance(Context& context, const CheckPolicy& settings) {
  if (context.policy_changed) {
    census_due_ = context.now;
    look_at_all(context.now);
  }
  const bool rested = context.once || context.now >= census_started_ + settings.timeout;
  const bool due = context.now >= census_due_ || census_started_ < census_outdated_;
  if (!counting_ && (due || (census_wanted_ && rested))) take_census(context, settings);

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

void ShimSweep::start_over(Time now) {
  census_outdated_ = now;
  look_at_all(now);
}

void ShimSweep::look_at_all(Time now) {
  for (auto& [pid, watched] : shims_) watched.due = std::min(watched.due, now);
}

void ShimSweep::take_census(Context& context, const CheckPolicy& settings) {
  CensusProbe probe;
  for (const Runtime& runtime : context.node.runtimes) {
    if (runtime.process.pid > 0) probe.daemons.push_back(runtime.process);
    if (!runtime.state_dir.empty()) probe.state_dirs.push_back(runtime.state_dir);
    if (runtime.endpoint.kind == RuntimeKind::crio) probe.crio = runtime.process.pid;
  }
  counting_ = true;
  census_wanted_ = false;
  census_started_ = context.now;
  context.ask(probe, "node", settings.timeout + job_margin, [this](Context& later, Result<Census> census) {
    counting_ = false;
    census_error_ = census ? "" : cat("cannot read the node's processes: ", census.error().message);
    if (census) adopt(later, std::move(*census));
    plan_census(later, later.settings(checks::tasks), census_started_);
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

  start_timeouts_.expire(context.now);
  for (const OciCall& call : oci_calls_) {
    const std::string key = call.starts() ? history_key(context.node, call) : "";
    const Duration timeout = (key.ends_with('/') ? 2 : 1) * request_timeout(context.node);
    if (!key.empty()) start_timeouts_.observe(context, key, call.process.age, timeout);
  }
}

// "VERB/POD/CONTAINER", with no container for a sandbox, since each try has a new id. Empty outside a pod.
std::string ShimSweep::history_key(const NodeView& node, const OciCall& call) const {
  const auto shim = shims_.find(call.caller);
  const Runtime* runtime =
      shim != shims_.end() ? node.find_runtime(shim->second.runtime) : find_daemon(node, call.caller);
  Workload workload = runtime != nullptr ? identify(*runtime, call.container) : Workload{};
  if (workload.pod_uid.empty() && shim != shims_.end()) workload.pod_uid = shim->second.look.pod_uid;
  return workload.pod_uid.empty() ? "" : cat(call.verb, '/', workload.pod_uid, '/', workload.name);
}

bool ShimSweep::is_retry(const Context& context, const OciCall& call) const {
  return start_timeouts_.timed_out_before(history_key(context.node, call), context.now - call.process.age);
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
  for (const OciCall& call : oci_calls_) {
    watch(call.process, usual_transition);
    watch(call.process, context.policy.duration(oci_call_limit));
  }
  for (const CniCall& call : cni_calls_) {
    watch(call.process, context.policy.duration(cni_limit));
    watch(call.process, context.policy.duration(cni_cancel_age));
  }
}

void ShimSweep::ask(Context& context, Duration patience, const std::vector<WatchedShim*>& batch) {
  ShimProbe probe{.patience = patience};
  if (context.node.kubelet) probe.static_pod_path = context.node.kubelet->settings.static_pod_path;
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
  if (silent && watched.look.answer != ShimAnswer::silent && !context.once) {
    look_at_all(context.now);
    hurry_census();
  }

  const CheckPolicy settings = context.settings(checks::tasks);
  watched.silences.note(silent, asked_at);
  watched.waits_for = silent ? harmless_wait(look, asked_at - watched.silences.since) : "";
  watched.waits.note(!watched.waits_for.empty(), asked_at);
  watched.unwanted.note(silent && is_unwanted(context.node, watched, look), context.now);
  const bool runs_runc = look.oci_call && !look.oci_call->may_last;
  watched.blocked = runs_runc && look.oci_call->process.age >= settings.timeout;
  // A younger runc neither explains the silence nor leaves the shim to blame for it.
  const bool young_runc = runs_runc && !watched.blocked;
  // Only an answer shows that an unresponsive shim has recovered.
  const bool unproven =
      look.answer == ShimAnswer::unreachable && watched.misses.count >= settings.failure_threshold;
  if (!young_runc && !unproven)
    watched.misses.note(silent && !watched.blocked && watched.waits.count == 0, asked_at);
  if (runs_runc && std::ranges::count(oci_calls_, watched.shim.process.pid, &OciCall::caller) == 0) {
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
  const CheckPolicy settings = context.settings(checks::tasks);
  const bool old = context.now - watched.started >= context.policy.duration(leak_limit);
  if (context.once) {
    watched.due = context.now + (watched.empty.count == 1 && old && probe_error_.empty() ? 1s : forever);
    return;
  }
  watched.due = next_turn(context.now, settings.period, watched.slot);
  const bool suspect = is_suspect(watched) || !probe_error_.empty();
  if (suspect && std::max(watched.misses.count, watched.silences.count) < misses_before_easing_off) {
    watched.due = std::min(watched.due, watched.asked_at.value_or(context.now) + settings.timeout);
  }
}

bool ShimSweep::has_looked_since(Time time) const {
  return std::ranges::all_of(shims_, [time](const auto& entry) { return entry.second.looked_at >= time; });
}

bool ShimSweep::is_pending(const Context& context, const std::string& daemon, Time since) const {
  // Enough for a probe that was under way, a census and two more probes.
  const Duration limit = 4 * (context.settings(checks::tasks).timeout + job_margin);
  const bool early = context.now < since + limit;
  if (early && counted_at_ < since && census_error_.empty()) return true;
  return std::ranges::any_of(shims_, [&](const auto& entry) {
    const WatchedShim& watched = entry.second;
    if (watched.daemon != daemon) return false;
    if (watched.silences.count == 0) return early && watched.looked_at < since;
    const bool may_answer_soon =
        watched.silences.count < silences_to_block_a_restart || watched.waits.count > 0;
    return may_answer_soon && context.now < std::max(since, watched.silences.since) + limit;
  });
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
    return unconfirmed(watched.misses) || unconfirmed(watched.waits) || unconfirmed(watched.frozen) ||
           second_look_comes;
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
