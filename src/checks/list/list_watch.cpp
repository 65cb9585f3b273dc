#include "checks/list/list_watch.h"

#include <algorithm>

#include "base/text.h"
#include "checks/list/keys.h"
#include "checks/list/reasons.h"
#include "engine/keys.h"

namespace watchdog {
namespace {

constexpr Duration unit_timeout = 2s;
// While a daemon starts or proves its recovery, every second counts for the node.
constexpr Duration fast_period = 500ms;
constexpr Duration fast_period_lasts = 20s;
constexpr Duration docker_info_period = 1min;

// k3s and RKE2 start containerd first, and tell systemd READY=1 only once the cluster's API server answers.
bool serves_before_its_unit_is_ready(const Runtime& runtime, const UnitState& unit) {
  return !runtime.own_main_process && runtime.process.pid != 0 && unit.main.pid != 0 &&
         unit.sub_state.starts_with("start");
}

}  // namespace

template <class Request, class OnReply>
void ListWatch::ask(Context& context, const Request& request, Duration timeout, OnReply on_reply) {
  context.ask(request, name_, timeout,
              [weak = weak_from_this(), on_reply](Context& later, Result<typename Request::Reply> reply) {
                const std::shared_ptr<ListWatch> self = weak.lock();
                Runtime* runtime = self ? later.node.find_runtime(self->name_) : nullptr;
                if (runtime != nullptr) on_reply(later, *runtime, std::move(reply));
              });
}

void ListWatch::enter(const Context& context, Runtime& runtime, Health health, std::string detail) {
  // A late answer may come while the next round reads the unit, and that round goes on.
  if (health != Health::answering || phase_ == RoundPhase::listing) {
    phase_ = RoundPhase::idle;
    cadence_.finish();
  }
  runtime.health = health;
  history_.detail = std::move(detail);
  if (health != Health::failing) history_.streak = 0;
  switch (health) {
    case Health::answering:
      startup_ = Startup::has_answered;
      history_.starting_since.reset();
      ignore_pending_lists();
      break;
    case Health::failing:
      history_.starting_since.reset();
      break;
    case Health::starting:
      history_.answers = 0;
      if (!history_.starting_since) history_.starting_since = context.now;
      break;
    case Health::stopped:
      history_.answers = 0;
      history_.starting_since.reset();
      history_.standing.reset();
      crashes_->clear();
      ignore_pending_lists();
      break;
    case Health::unknown:
      history_.answers = 0;
      break;
  }
}

void ListWatch::advance(Context& context, Runtime& runtime) {
  const CheckPolicy settings = context.settings(checks::list);
  if (phase_ == RoundPhase::listing && open_round_ == round_) {
    if (context.now >= round_began_ + settings.timeout) {
      on_miss(context, runtime, {ErrorKind::timeout, cat("no answer in ", settings.timeout)});
    } else {
      context.wake_at(round_began_ + settings.timeout);
    }
  }
  history_.crashes = crashes_->count(context);
  if (std::optional<Finding> outage = diagnose_outage(context, runtime, history_)) {
    history_.standing = std::move(outage);
    history_.standing->escalate_now.clear();
    history_.answers = 0;
    recent_passes_.clear();
    history_.slowness.clear();
  }

  const bool fast = (history_.standing && runtime.health == Health::answering) ||
                    (history_.starting_since && context.now < *history_.starting_since + fast_period_lasts);
  if (!cadence_.begin(context, fast ? std::min(settings.period, fast_period) : settings.period)) return;
  // While all is well, the probe's guard is enough, and far cheaper than reading the unit.
  const bool well = runtime.health == Health::answering && unit_is(UnitPhase::running);
  if (well || runtime.unit.empty()) return list(context, runtime, well);
  phase_ = RoundPhase::reading_unit;
  ask(context, UnitProbe{runtime.unit}, unit_timeout,
      [this](Context& later, Runtime& own, Result<UnitState> unit) { on_unit(later, own, std::move(unit)); });
}

void ListWatch::on_unit(Context& context, Runtime& runtime, Result<UnitState> unit) {
  if (!unit) {
    history_.unit.reset();
    if (runtime.process.pid != 0) return list(context, runtime, true);
    return enter(context, runtime, Health::unknown,
                 cat("cannot read the state of ", runtime.unit, ": ", unit.error().message));
  }
  // A stop that we saw begin is on purpose, however it ends.
  if (last_unit_ && phase_of(*last_unit_) == UnitPhase::stopped &&
      context.now - unit->since_start <= *started_at_ + 1s) {
    unit->stop_requested = true;
  }
  crashes_->observe(context, runtime.unit, last_unit_, *unit);
  if (last_unit_ && last_unit_->main != unit->main) on_new_process(runtime, unit->main.pid != 0);
  started_at_ = context.now - unit->since_start;
  history_.unit = last_unit_ = *unit;

  switch (phase_of(*unit)) {
    case UnitPhase::absent:
      return enter(context, runtime, Health::stopped, cat(runtime.unit, " is not installed"));
    case UnitPhase::stopped:
      return enter(context, runtime, Health::stopped, cat(runtime.unit, " is stopped on purpose"));
    case UnitPhase::starting:
      if (serves_before_its_unit_is_ready(runtime, *unit)) return list(context, runtime, false);
      if (!history_.starting_since && unit->active_state == "activating")
        history_.starting_since = started_at_;
      return enter(context, runtime, Health::starting,
                   cat(runtime.unit, " is ", unit->active_state, " (", unit->sub_state, ")"));
    case UnitPhase::crashed:
      // No connection, which could start it through its socket unit and so outside any budget.
      round_began_ = context.now;
      on_miss(context, runtime,
              {ErrorKind::refused, cat(runtime.unit, " has failed with result ", unit->result)});
      history_.ping_passes = false;
      return;
    case UnitPhase::running:
      if (unit->main_traced && history_.streak > 0 && !context.once) {
        return enter(context, runtime, Health::unknown, cat(runtime.name, " is under a debugger"));
      }
      return list(context, runtime, false);
  }
}

void ListWatch::on_new_process(Runtime& runtime, bool is_running) {
  ignore_pending_lists();
  startup_ = Startup::silent;
  wants_rediscovery_ = true;
  recent_passes_.clear();
  history_.streak = 0;
  history_.slowness.clear();
  if (is_running) runtime.live_restore.reset();
  runtime.endpoint.cri = CriApi::unknown;
  runtime.endpoint.docker_api.clear();
  info_.hurry();
}

void ListWatch::list(Context& context, Runtime& runtime, bool guarded) {
  ListProbe probe{
      .endpoint = runtime.endpoint, .known_digest = digest_, .skip_status = runtime.runs_cni_plugin};
  if (guarded && !runtime.unit.empty()) {
    probe.guard_pid = history_.unit ? history_.unit->main.pid : runtime.process.pid;
    if (history_.unit && history_.unit->socket_activated) probe.guard_unit = runtime.unit;
  }
  Duration timeout = context.settings(checks::list).timeout;
  round_began_ = context.now;
  phase_ = RoundPhase::listing;
  ++round_;
  if (open_round_ == 0 && !context.once) {
    open_round_ = round_;
    context.wake_at(context.now + timeout);
    timeout = std::max(timeout, context.policy.duration(keys::patience));
  }
  ask(context, probe, timeout,
      [this, round = round_, began = context.now](Context& later, Runtime& own, Result<ListReply> reply) {
        on_list(later, own, round, began, std::move(reply));
      });
  if (history_.streak > 0) ping(context, runtime);
}

void ListWatch::on_list(Context& context, Runtime& runtime, Round round, Time began,
                        Result<ListReply> reply) {
  if (round <= superseded_) return;
  if (round == open_round_) open_round_ = 0;
  const bool awaited = phase_ == RoundPhase::listing && round == round_;
  if (reply.failed_with(ErrorKind::too_large)) {
    history_.list_too_large = true;
    return on_answer(context, runtime, context.now - began);
  }
  if (!reply) {
    if (!awaited) return;
    if (could_not_probe(reply.error()))
      return enter(context, runtime, Health::unknown, cat("cannot probe: ", reply.error().message));
    return on_miss(context, runtime, reply.error());
  }
  if (reply->skipped) {
    if (!awaited) return;
    if (history_.unit) cadence_.hurry();
    return enter(context, runtime, Health::unknown, "its process or its unit has changed");
  }

  runtime.endpoint.cri = reply->cri;
  runtime.endpoint.docker_api = reply->docker_api;
  if (!reply->version.empty()) runtime.version = reply->version;
  if (reply->inventory) runtime.inventory = std::move(*reply->inventory);
  runtime.listed_at = began;
  digest_ = reply->digest;
  history_.list_bytes = reply->bytes;
  history_.list_too_large = false;
  on_answer(context, runtime, reply->latency);
}

void ListWatch::on_answer(Context& context, Runtime& runtime, Duration latency) {
  const bool late =
      latency > context.settings(checks::list).timeout && !is_within_start_allowance(context, runtime);
  if (startup_ != Startup::has_answered && runtime.process.pid == 0) wants_rediscovery_ = true;
  enter(context, runtime, Health::answering, "");
  context.record_latency(checks::list, runtime.name, latency);
  history_.latency = latency;
  if (++history_.answers >= context.policy.number(keys::success_threshold)) history_.standing.reset();
  if (late) history_.slowness = cat("a list took ", latency);
  track_slowness(context, !late);
  if (runtime.endpoint.kind == RuntimeKind::docker) read_docker_info(context, runtime);
}

void ListWatch::on_miss(Context& context, Runtime& runtime, const Error& error) {
  const bool crashed = unit_is(UnitPhase::crashed);
  const bool initializing = startup_ != Startup::has_answered && error.kind == ErrorKind::unavailable;
  if (initializing) startup_ = Startup::says_initializing;
  if (!crashed && (is_within_start_allowance(context, runtime) || initializing)) {
    if (!history_.starting_since) history_.starting_since = started_at_;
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
  history_.last_miss = error;
  if (const Runtime* lower = troubled_dependency(context.node, runtime)) {
    history_.streak = 0;
    history_.detail = cat("it waits for ", lower->name);
    return;
  }
  if (history_.streak++ == 0) {
    history_.first_miss = round_began_;
    history_.ping_passes.reset();
    wants_rediscovery_ = true;
  }
  track_slowness(context, false);
  if (history_.ping_passes == true && history_.streak >= context.settings(checks::list).failure_threshold) {
    history_.slowness =
        cat("it answers its cheapest call, and no list for ", context.now - history_.first_miss);
  }
}

void ListWatch::ping(Context& context, const Runtime& runtime) {
  if (std::exchange(pinging_, true)) return;
  ask(context, PingProbe{runtime.endpoint}, context.settings(checks::list).timeout,
      [this, streak_began = history_.first_miss](Context& /*later*/, Runtime& /*own*/,
                                                 const Result<Done>& reply) {
        pinging_ = false;
        if (history_.first_miss != streak_began) return;
        history_.ping_passes =
            !reply && could_not_probe(reply.error()) ? std::nullopt : std::optional(static_cast<bool>(reply));
      });
}

void ListWatch::read_docker_info(Context& context, const Runtime& runtime) {
  if (!info_.begin(context, docker_info_period)) return;
  ask(context, DockerInfoProbe{runtime.endpoint}, context.once ? 1s : 30s,
      [this](Context& /*later*/, Runtime& own, const Result<DockerInfo>& info) {
        info_.finish();
        if (!info) return;
        own.live_restore = info->live_restore;
        own.version = info->version;
        own.runc_version = info->runc_version;
      });
}

// A daemon that has told systemd READY=1 has given its first answer, unless it tells us otherwise.
bool ListWatch::is_within_start_allowance(const Context& context, const Runtime& runtime) const {
  if (startup_ == Startup::has_answered || !started_at_ ||
      context.now >= *started_at_ + context.policy.duration(keys::start_allowance))
    return false;
  const bool said_ready =
      history_.unit && history_.unit->type.starts_with("notify") && runtime.own_main_process;
  return startup_ == Startup::says_initializing || !said_ready;
}

void ListWatch::track_slowness(const Context& context, bool passed) {
  const auto window = static_cast<std::size_t>(context.policy.number(keys::slow_window));
  recent_passes_.push_back(passed);
  while (recent_passes_.size() > window) recent_passes_.pop_front();
  const auto failures =
      static_cast<std::size_t>(std::count(recent_passes_.begin(), recent_passes_.end(), false));
  if (failures == 0) history_.slowness.clear();
  if (passed && failures * 2 > window)
    history_.slowness = cat(failures, " of its last ", recent_passes_.size(), " lists failed");
}

void ListWatch::ignore_pending_lists() {
  superseded_ = round_;
  open_round_ = 0;
}

}  // namespace watchdog
