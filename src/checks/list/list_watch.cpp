#include "checks/list/list_watch.h"

#include <algorithm>
#include <utility>

#include "checks/list/keys.h"
#include "checks/list/reasons.h"
#include "checks/list/restart.h"
#include "engine/keys.h"

namespace watchdog::list {
namespace {

constexpr Duration unit_timeout = 2s;
constexpr Duration late_after = 2s;
// While a daemon starts or proves its recovery, every second counts for the node.
constexpr Duration fast_period = 500ms;
constexpr Duration fast_period_lasts = 20s;
constexpr Duration docker_info_period = 1min;
constexpr std::uint32_t max_crashes_counted = 1000;

// k3s and RKE2 start containerd first, and tell systemd READY=1 only once the cluster's API server answers.
bool serves_before_its_unit_is_ready(const Runtime& runtime, const UnitState& unit) {
  return !runtime.own_main_process && runtime.process.pid != 0 && unit.main.pid != 0 &&
         unit.sub_state.starts_with("start");
}

bool awaits_restart_after_failure(const UnitState& unit) {
  return unit.sub_state.starts_with("auto-restart") && unit.result != "success";
}

// By the value, so that the saved output of `policy show` decides the same as the policy that it shows.
bool is_changed(const Policy& policy, const Key& key) {
  return policy.number(key) != key.number;
}

// Infinite where the streak of misses decides: if the operator has made that longer than the default and has
// not changed SilenceSec, or if the streak is over sooner anyway. The divisions avoid an overflow.
Duration silence_limit(const Policy& policy) {
  const CheckPolicy own = policy.check(checks::list);
  const Duration round = std::max(own.period, own.timeout);
  const Duration limit = policy.duration(keys::max_silence);
  const bool raised = round > checks::list.timeout * checks::list.failure_threshold / own.failure_threshold;
  if (raised && !is_changed(policy, keys::max_silence)) return forever;
  return round > limit / own.failure_threshold ? limit : forever;
}

Duration standstill_limit(const Policy& policy) {
  const bool raised = policy.number(keys::max_list_wait) > keys::max_list_wait.number;
  return raised && !is_changed(policy, keys::max_standstill) ? forever
                                                             : policy.duration(keys::max_standstill);
}

}  // namespace

ListWatch::ListWatch(std::string runtime, std::function<void()> rediscover)
    : name_(std::move(runtime)),
      rediscover_(std::move(rediscover)),
      list_(name_, [this](Context& context, Result<ListReply>& reply, Call call) {
        if (Runtime* own = context.node.find_runtime(name_)) on_list(context, *own, reply, call);
      }) {}

void ListWatch::enter(const Context& context, Runtime& runtime, Health health, std::string detail) {
  runtime.health = health;
  detail_ = std::move(detail);
  if (health != Health::failing) daemon_.misses.reset();
  if (health != Health::answering && health != Health::failing) answers_ = 0;
  if (health == Health::answering || health == Health::stopped) list_.cancel();
  if (health == Health::answering) startup_ = Startup::has_answered;
  if (health == Health::starting) {
    starting_since_ = starting_since_.value_or(context.now);
  } else if (health != Health::unknown) {
    starting_since_.reset();
  }
  if (health == Health::stopped) {
    outage_.reset();
    crashes_.clear();
  }
}

void ListWatch::advance(Context& context, Runtime& runtime) {
  list_.advance(context);
  follow_silence(context, runtime);
  if (const Time end = daemon_.misses.since + standstill_limit(context.policy);
      daemon_.misses.count > 0 && end > context.now)
    context.wake_at(end);
  const Duration window = context.policy.duration(keys::crash_window);
  std::erase_if(crashes_, [&](Time crash) { return context.now > crash + window; });
  if (std::optional<Finding> outage = find_outage(context, runtime)) {
    outage_ = std::move(outage);
    outage_->escalate_now.clear();
    answers_ = 0;
    recent_passes_.clear();
    slowness_.clear();
  }

  const bool fast = (outage_ && runtime.health == Health::answering) ||
                    (starting_since_ && context.now < *starting_since_ + fast_period_lasts);
  const Duration period = std::min(context.settings(checks::list).period, fast ? fast_period : forever);
  if (in_round() || (round_began_ && !context.is_due(*round_began_, period))) return;
  round_began_ = context.now;
  if (runtime.endpoint.kind == RuntimeKind::docker) count_auto_remove(context, runtime);
  // While all is well, the probe's guard is enough, and far cheaper than reading the unit.
  const bool well = runtime.health == Health::answering && daemon_.unit_is(UnitPhase::running);
  if (well || runtime.unit.empty()) return start_list(context, runtime, well);
  unit_.start(context, {runtime.unit}, unit_timeout, [this](Context& later, Result<UnitState>& unit) {
    if (Runtime* own = later.node.find_runtime(name_)) on_unit(later, *own, unit);
  });
}

void ListWatch::on_unit(Context& context, Runtime& runtime, Result<UnitState>& unit) {
  if (!unit) {
    daemon_.unit.reset();
    if (runtime.process.pid != 0) return start_list(context, runtime, true);
    return enter(context, runtime, Health::unknown,
                 cat("cannot read the state of ", runtime.unit, ": ", unit.error().message));
  }
  const std::optional<UnitState>& previous = unit_.reply();
  // A stop that we saw begin is on purpose, however it ends.
  if (previous && phase_of(*previous) == UnitPhase::stopped &&
      context.now - unit->since_start <= *started_at_ + 1s) {
    unit->stop_requested = true;
  }
  count_crashes(context, runtime.unit, *unit);
  if (previous && previous->main != unit->main) on_new_process(runtime, unit->main.pid != 0);
  started_at_ = context.now - unit->since_start;
  daemon_.unit = *unit;

  switch (phase_of(*unit)) {
    case UnitPhase::absent:
      return enter(context, runtime, Health::stopped, cat(runtime.unit, " is not installed"));
    case UnitPhase::stopped:
      return enter(context, runtime, Health::stopped, cat(runtime.unit, " is stopped on purpose"));
    case UnitPhase::starting:
      if (serves_before_its_unit_is_ready(runtime, *unit)) return start_list(context, runtime, false);
      if (!starting_since_ && unit->active_state == "activating") starting_since_ = started_at_;
      return enter(context, runtime, Health::starting,
                   cat(runtime.unit, " is ", unit->active_state, " (", unit->sub_state, ")"));
    case UnitPhase::crashed:
      // No connection, which could start it through its socket unit and so outside any budget.
      on_miss(context, runtime,
              {ErrorKind::refused, cat(runtime.unit, " has failed with result ", unit->result)}, context.now);
      daemon_.ping_passes = false;
      return;
    case UnitPhase::running:
      if (unit->main_traced && daemon_.misses.count > 0)
        return enter(context, runtime, Health::unknown, cat(runtime.name, " is under a debugger"));
      return start_list(context, runtime, false);
  }
}

void ListWatch::on_new_process(Runtime& runtime, bool is_running) {
  list_.cancel();
  startup_ = Startup::silent;
  rediscover_();
  recent_passes_.clear();
  daemon_.misses.reset();
  slowness_.clear();
  if (is_running) runtime.live_restore.reset();
  runtime.endpoint.cri = CriApi::unknown;
  runtime.endpoint.docker_api.clear();
  info_.hurry();
}

void ListWatch::start_list(Context& context, const Runtime& runtime, bool guarded) {
  ListProbe probe{.endpoint = runtime.endpoint,
                  .known_digest = digest_,
                  .skip_status = runtime.runs_cni_plugin,
                  .labels = context.node.label_keys};
  if (guarded && !runtime.unit.empty()) {
    probe.guard_pid = daemon_.unit ? daemon_.unit->main.pid : runtime.process.pid;
    if (daemon_.unit && daemon_.unit->socket_activated) probe.guard_unit = runtime.unit;
  }
  const Duration timeout = context.settings(checks::list).timeout;
  list_.start(context, probe, timeout, context.policy.duration(keys::max_list_wait));
  context.wake_at(context.now + late_after);
  // A short stall must not turn a daemon that is known to be only slow into a dead one.
  const Duration limit = silence_limit(context.policy);
  const bool has_answered_ping = daemon_.ping_passes == true || slow_list_ >= daemon_.misses.since;
  const bool only_slow = (has_answered_ping || latency_ > late_after) && limit < forever;
  daemon_.ping(context, ping_, {runtime.endpoint}, only_slow ? std::max(timeout, limit) : timeout);
  if (daemon_.misses.count > 0) progress_.sample(context, runtime.process, daemon_.misses.since);
}

// What a restart has to know is gathered as soon as a list is late, so that it is there when the time is up.
void ListWatch::follow_silence(Context& context, const Runtime& runtime) {
  const std::optional<Time> began = list_.open_since();
  const bool late = began && context.is_due(*began, late_after);
  context.node.late_lists.erase(name_);
  if (late && latency_ < late_after) context.node.late_lists.insert(name_);
  const Duration limit = silence_limit(context.policy);
  if (!late || began == late_list_ || ping_.running() || limit >= forever) return;
  late_list_ = began;
  if (!daemon_.unit || !daemon_.unit->socket_activated)
    return ping_until(context, runtime.endpoint, *began, limit);
  // A connection would start a daemon whose stop has just begun.
  ping_guard_.start(context, {runtime.unit}, unit_timeout,
                    [this, began, limit](Context& later, const Result<UnitState>& unit) {
                      const Runtime* own = later.node.find_runtime(name_);
                      if (own != nullptr && unit && phase_of(*unit) == UnitPhase::running)
                        ping_until(later, own->endpoint, *began, limit);
                    });
}

void ListWatch::ping_until(Context& context, const Endpoint& endpoint, Time began, Duration limit) {
  if (ping_.running()) return;
  // The first seconds are no sign of a stall in a daemon whose lists are always late.
  const Duration timeout = latency_ > late_after ? limit : limit - late_after;
  ping_.start(context, {endpoint}, timeout, [this, began](Context&, const Result<Done>& reply) {
    if (reply) slow_list_ = began;
    if (!reply.failed_with(ErrorKind::timeout) || list_.open_since() != began) return;
    silent_list_ = began;
    daemon_.ping_passes = false;
  });
}

bool ListWatch::is_dead(const Context& context, const Runtime& runtime) const {
  // An operator's SilenceSec also holds where a streak of timeouts would be over sooner.
  if (is_changed(context.policy, keys::max_silence) && daemon_.last_miss.kind == ErrorKind::timeout &&
      !daemon_.misses.has_lasted(context.confirmation(context.policy.duration(keys::max_silence)),
                                 context.now))
    return false;
  const bool silent =
      daemon_.misses.count > 0 && silent_list_ >= daemon_.misses.since && daemon_.ping_passes == false;
  return silent || daemon_.is_dead(context, checks::list, context.policy.duration(keys::max_list_wait)) ||
         !describe_deadlock(context, runtime).empty();
}

std::string ListWatch::describe_deadlock(const Context& context, const Runtime& runtime) const {
  // cri-dockerd leaves all its work to Docker.
  if (!daemon_.has_failed(context, checks::list) || daemon_.last_miss.kind != ErrorKind::timeout ||
      runtime.endpoint.kind == RuntimeKind::cri_dockerd)
    return "";
  for (const Runtime* owner : {&runtime, std::as_const(context.node).find_runtime(runtime.depends_on)}) {
    if (owner != nullptr && (!owner->stuck_shims.empty() || owner->runs_cni_plugin)) return "";
  }
  // A daemon that has been slow, and did answer, is likely to do so again.
  const Duration limit = std::max(standstill_limit(context.policy), 2 * latency_.value_or(0s));
  return progress_.describe_standstill(context.now, daemon_.misses.since, limit);
}

void ListWatch::on_list(Context& context, Runtime& runtime, Result<ListReply>& reply, Call call) {
  if (reply.failed_with(ErrorKind::too_large)) {
    list_too_large_ = true;
    return on_answer(context, runtime, context.now - call.began);
  }
  if (call.late && (!reply || reply->skipped)) return;
  if (!reply && could_not_probe(reply.error()))
    return enter(context, runtime, Health::unknown, cat("cannot probe: ", reply.error().message));
  if (!reply) return on_miss(context, runtime, reply.error(), call.began);
  if (reply->skipped) {
    if (daemon_.unit) round_began_.reset();
    return enter(context, runtime, Health::unknown, "its process or its unit has changed");
  }

  runtime.endpoint.cri = reply->cri;
  runtime.endpoint.docker_api = reply->docker_api;
  if (!reply->version.empty()) runtime.version = reply->version;
  if (reply->inventory) runtime.inventory = std::move(*reply->inventory);
  runtime.listed_at = call.began;
  runtime.network_problem = reply->network_problem;
  digest_ = reply->digest;
  list_bytes_ = reply->bytes;
  list_too_large_ = false;
  on_answer(context, runtime, reply->latency);
}

void ListWatch::on_answer(Context& context, Runtime& runtime, Duration latency) {
  const bool late =
      latency > context.settings(checks::list).timeout && !is_within_start_allowance(context, runtime);
  if (startup_ != Startup::has_answered && runtime.process.pid == 0) rediscover_();
  enter(context, runtime, Health::answering, "");
  context.record_latency(checks::list, runtime.name, latency);
  latency_ = latency;
  if (++answers_ >= context.policy.number(keys::success_threshold)) outage_.reset();
  if (late) slowness_ = cat("a list took ", latency);
  track_slowness(context, !late);
  if (runtime.endpoint.kind == RuntimeKind::docker) read_docker_info(context, runtime);
}

void ListWatch::on_miss(Context& context, Runtime& runtime, const Error& error, Time began) {
  const bool crashed = daemon_.unit_is(UnitPhase::crashed);
  const bool initializing = startup_ != Startup::has_answered && error.kind == ErrorKind::unavailable;
  if (initializing) startup_ = Startup::says_initializing;
  if (!crashed && (is_within_start_allowance(context, runtime) || initializing)) {
    if (!starting_since_) starting_since_ = started_at_;
    return enter(context, runtime, Health::starting, cat("it is starting: ", error.message));
  }
  // A socket that was typed or guessed, and has never been seen, may simply be the wrong one.
  const bool unconfirmed =
      !context.policy.text(keys::runtime_endpoint, runtime.name).empty() || runtime.process.pid == 0;
  if (!crashed && !runtime.listed_at && unconfirmed && error.kind == ErrorKind::not_found) {
    return enter(context, runtime, Health::unknown,
                 cat("its socket has never been seen, so check the policy's Endpoint=: ", error.message));
  }

  enter(context, runtime, Health::failing, error.message);
  if (const Runtime* lower = troubled_dependency(context.node, runtime)) {
    daemon_.misses.reset();
    detail_ = cat("it waits for ", lower->name);
    return;
  }
  if (daemon_.misses.count == 0) rediscover_();
  daemon_.add_miss(began, error);
  track_slowness(context, false);
  if (daemon_.ping_passes == true && daemon_.has_failed(context, checks::list))
    slowness_ = cat("it answers its cheapest call, and no list for ", context.now - daemon_.misses.since);
}

void ListWatch::read_docker_info(Context& context, const Runtime& runtime) {
  if (!info_.due(context, docker_info_period)) return;
  const auto timeout = std::clamp<Duration>(context.time_left() / 3, 1s, 30s);
  info_.start(context, {runtime.endpoint}, timeout, [this](Context& later, const Result<DockerInfo>& info) {
    Runtime* own = later.node.find_runtime(name_);
    if (!info || own == nullptr) return;
    own->live_restore = info->live_restore;
    own->version = info->version;
    own->runc_version = info->runc_version;
  });
}

// In every round of a streak, since a restart may follow.
void ListWatch::count_auto_remove(Context& context, Runtime& runtime) {
  if (!start_removes_containers(runtime.version)) {
    runtime.removed_at_start = 0;
    return;
  }
  if (daemon_.misses.count > 0) auto_remove_.hurry();
  if (!auto_remove_.due(context, docker_info_period)) return;
  auto_remove_.start(context, {runtime.root_dir}, 2s, [this](Context& later, const Result<int>& count) {
    Runtime* own = later.node.find_runtime(name_);
    if (own == nullptr) return;
    // Without a count, any running container may be one.
    const auto running =
        std::ranges::count(own->inventory.containers, ContainerState::running, &Container::state);
    own->removed_at_start = count.value_or(std::max(static_cast<int>(running), own->live_tasks.value_or(0)));
  });
}

// NRestarts= also counts the exits that systemd takes for clean (status 0, SIGHUP, SIGINT and SIGTERM). So a
// restart is a crash only if a failure is known to have come before it: from the unit, or else the journal.
void ListWatch::count_crashes(Context& context, const std::string& name, const UnitState& unit) {
  const std::optional<UnitState>& previous = unit_.reply();
  const bool given_up = phase_of(unit) == UnitPhase::crashed;
  std::uint32_t unexplained = 0;  // Automatic restarts after exits that we did not see.
  Duration within = context.policy.duration(keys::crash_window);
  if (previous) {
    unexplained = unit.restarts - std::min(unit.restarts, previous->restarts);
    within = std::min(within, context.now - unit_read_at_);
    const bool seen_to_fail = unexplained > 0 ? awaits_restart_after_failure(*previous)
                                              : given_up && phase_of(*previous) != UnitPhase::crashed;
    if (seen_to_fail) crashes_.push_back(context.now);
    if (seen_to_fail && unexplained > 0) --unexplained;
  } else if (given_up || awaits_restart_after_failure(unit)) {
    // What came before we were started matters only for a daemon that is down now.
    unexplained = unit.restarts;
  }
  unit_read_at_ = context.now;
  if (unexplained == 0) return;

  // A failure that still waits for its restart is counted when that comes.
  const std::uint32_t pending = previous && awaits_restart_after_failure(unit) ? 1 : 0;
  journal_.start(context, {name, within, std::min(unexplained, max_crashes_counted) + pending}, 5s,
                 [this, pending](Context& later, const Result<std::uint32_t>& failures) {
                   const std::size_t count = std::max(failures.value_or(0), pending) - pending;
                   crashes_.insert(crashes_.end(), count, later.now);
                 });
}

// A daemon that has told systemd READY=1 has given its first answer, unless it tells us otherwise.
bool ListWatch::is_within_start_allowance(const Context& context, const Runtime& runtime) const {
  if (startup_ == Startup::has_answered || !started_at_ ||
      context.now >= *started_at_ + context.policy.duration(keys::start_allowance))
    return false;
  const bool said_ready =
      daemon_.unit && daemon_.unit->type.starts_with("notify") && runtime.own_main_process;
  return startup_ == Startup::says_initializing || !said_ready;
}

void ListWatch::track_slowness(const Context& context, bool passed) {
  const auto window = static_cast<std::size_t>(context.policy.number(keys::slow_window));
  recent_passes_.push_back(passed);
  while (recent_passes_.size() > window) recent_passes_.pop_front();
  const auto failures =
      static_cast<std::size_t>(std::count(recent_passes_.begin(), recent_passes_.end(), false));
  if (failures == 0) slowness_.clear();
  if (passed && failures * 2 > window)
    slowness_ = cat(failures, " of its last ", recent_passes_.size(), " lists failed");
}

}  // namespace watchdog::list
