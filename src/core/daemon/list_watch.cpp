#include "core/daemon/list_watch.h"

#include <algorithm>

#include "base/text.h"
#include "core/daemon/keys.h"
#include "core/keys.h"

namespace watchdog {
namespace {

constexpr Duration unit_timeout = 2s;
constexpr Duration journal_timeout = 5s;
// While a daemon starts or proves its recovery, every second counts for the node.
constexpr Duration eager_period = 500ms;
constexpr Duration eagerness_lasts = 20s;
constexpr Duration docker_info_period = 1min;

bool awaits_restart_after_failure(const UnitState& unit) {
  return unit.sub_state.starts_with("auto-restart") && unit.result != "success";
}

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

void ListWatch::advance(Context& context, Runtime& runtime) {
  const CheckPolicy settings = context.settings(CheckName::list);
  if (awaiting_list_ && open_round_ == round_) {
    if (context.now >= round_began_ + settings.timeout) {
      missed(context, runtime, {ErrorKind::timeout, cat("no answer in ", settings.timeout)});
    } else {
      context.wake_at(round_began_ + settings.timeout);
    }
  }
  const Duration crash_window = context.policy.duration(keys::crash_window);
  std::erase_if(history_.crashes, [&](Time crash) { return context.now > crash + crash_window; });
  if (std::optional<Finding> outage = diagnose_outage(context, runtime, history_)) {
    history_.standing = std::move(outage);
    history_.standing->escalate_now.clear();
    history_.answers = 0;
    recent_.clear();
    history_.slowness.clear();
  }

  const bool eager = (history_.standing && runtime.health == Health::answering) ||
                     (history_.starting_since && context.now < *history_.starting_since + eagerness_lasts);
  if (!cadence_.begin(context, eager ? std::min(settings.period, eager_period) : settings.period)) return;
  if (steady_ || runtime.unit.empty()) return list(context, runtime, steady_);
  ask(context, UnitProbe{runtime.unit}, unit_timeout,
      [this](Context& later, Runtime& own, Result<UnitState> unit) { on_unit(later, own, std::move(unit)); });
}

void ListWatch::on_unit(Context& context, Runtime& runtime, Result<UnitState> unit) {
  if (!unit) {
    history_.unit.reset();
    if (runtime.process.pid != 0) return list(context, runtime, true);
    return suspend(context, runtime, Health::unknown,
                   cat("cannot read the state of ", runtime.unit, ": ", unit.error().message));
  }
  // A stop that we saw begin is on purpose, however it ends.
  if (last_unit_ && phase_of(*last_unit_) == UnitPhase::stopped &&
      context.now - unit->since_start <= *born_ + 1s) {
    unit->stop_requested = true;
  }
  count_crashes(context, runtime.unit, *unit);
  if (last_unit_ && last_unit_->main != unit->main) forget_process(runtime, unit->main.pid != 0);
  born_ = context.now - unit->since_start;
  history_.unit = last_unit_ = *unit;

  switch (phase_of(*unit)) {
    case UnitPhase::absent:
      return suspend(context, runtime, Health::stopped, cat(runtime.unit, " is not installed"));
    case UnitPhase::stopped:
      return suspend(context, runtime, Health::stopped, cat(runtime.unit, " is stopped on purpose"));
    case UnitPhase::starting:
      if (serves_before_its_unit_is_ready(runtime, *unit)) return list(context, runtime, false);
      if (!history_.starting_since && unit->active_state == "activating") history_.starting_since = born_;
      return suspend(context, runtime, Health::starting,
                     cat(runtime.unit, " is ", unit->active_state, " (", unit->sub_state, ")"));
    case UnitPhase::crashed:
      // No connection, which could start it through its socket unit and so outside any budget.
      round_began_ = context.now;
      missed(context, runtime,
             {ErrorKind::refused, cat(runtime.unit, " has failed with result ", unit->result)});
      history_.ping_passes = false;
      return;
    case UnitPhase::running:
      if (unit->main_traced && history_.streak > 0 && !context.once) {
        return suspend(context, runtime, Health::unknown, cat(runtime.name, " is under a debugger"));
      }
      return list(context, runtime, false);
  }
}

// NRestarts= also counts the exits that systemd takes for clean: status 0, SIGHUP, SIGINT and SIGTERM.
// Someone asked for those, so a restart is a crash only if a failure is known to have come before it.
void ListWatch::count_crashes(Context& context, const std::string& unit_name, const UnitState& unit) {
  constexpr std::uint32_t max_counted = 1000;
  const auto add = [this](const Context& now, std::uint32_t count) {
    history_.crashes.insert(history_.crashes.end(), count, now.now);
  };
  const bool crashed = phase_of(unit) == UnitPhase::crashed;
  std::uint32_t restarts = 0;
  Duration within = context.policy.duration(keys::crash_window);
  if (last_unit_) {
    restarts = unit.restarts - std::min(unit.restarts, last_unit_->restarts);
    within = std::min(within, context.now - unit_read_at_);
    const bool seen_to_fail = restarts > 0 ? awaits_restart_after_failure(*last_unit_)
                                           : crashed && phase_of(*last_unit_) != UnitPhase::crashed;
    if (seen_to_fail) add(context, 1);
    if (seen_to_fail && restarts > 0) --restarts;
  } else if (crashed || awaits_restart_after_failure(unit)) {
    // What came before we were started matters only for a daemon that is down now.
    restarts = unit.restarts;
  }
  unit_read_at_ = context.now;
  if (restarts == 0) return;
  // A failure that still waits for its restart is counted when that comes.
  const std::uint32_t pending = awaits_restart_after_failure(unit) && last_unit_ ? 1 : 0;
  ++journal_reads_;
  ask(context, UnitFailuresProbe{unit_name, within, std::min(restarts, max_counted) + pending},
      journal_timeout,
      [this, add, pending](Context& later, Runtime& /*own*/, const Result<std::uint32_t>& failures) {
        --journal_reads_;
        add(later, std::max(failures.value_or(0), pending) - pending);
      });
}

void ListWatch::forget_process(Runtime& runtime, bool has_successor) {
  superseded_ = round_;
  open_round_ = 0;
  has_answered_ = false;
  initializing_ = false;
  news_ = true;
  recent_.clear();
  history_.streak = 0;
  history_.slowness.clear();
  if (has_successor) runtime.live_restore.reset();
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
  Duration timeout = context.settings(CheckName::list).timeout;
  round_began_ = context.now;
  awaiting_list_ = true;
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
  const bool awaited = awaiting_list_ && round == round_;
  if (reply.failed_with(ErrorKind::too_large)) {
    history_.list_too_large = true;
    return answered(context, runtime, context.now - began);
  }
  if (!reply) {
    if (!awaited) return;
    if (could_not_probe(reply.error()))
      return suspend(context, runtime, Health::unknown, cat("cannot probe: ", reply.error().message));
    return missed(context, runtime, reply.error());
  }
  if (reply->skipped) {
    if (!awaited) return;
    if (history_.unit) cadence_.hurry();
    return suspend(context, runtime, Health::unknown, "its process or its unit has changed");
  }

  runtime.endpoint.cri = reply->cri;
  runtime.endpoint.docker_api = reply->docker_api;
  if (!reply->version.empty()) runtime.version = reply->version;
  if (reply->inventory) runtime.inventory = std::move(*reply->inventory);
  runtime.listed_at = began;
  digest_ = reply->digest;
  history_.list_bytes = reply->bytes;
  history_.list_too_large = false;
  answered(context, runtime, reply->latency);
}

void ListWatch::answered(Context& context, Runtime& runtime, Duration latency) {
  const bool late = latency > context.settings(CheckName::list).timeout && !is_excused(context, runtime);
  if (awaiting_list_) end_round();
  superseded_ = round_;
  open_round_ = 0;
  if (!has_answered_ && runtime.process.pid == 0) news_ = true;
  has_answered_ = true;
  initializing_ = false;
  steady_ = history_.unit && phase_of(*history_.unit) == UnitPhase::running;
  runtime.health = Health::answering;
  context.record_latency(CheckName::list, runtime.name, latency);

  history_.streak = 0;
  history_.detail.clear();
  history_.starting_since.reset();
  history_.latency = latency;
  if (++history_.answers >= context.policy.number(keys::success_threshold)) history_.standing.reset();
  if (late) history_.slowness = cat("a list took ", latency);
  remember(context, !late);
  if (runtime.endpoint.kind == RuntimeKind::docker) read_docker_info(context, runtime);
}

void ListWatch::missed(Context& context, Runtime& runtime, const Error& error) {
  const bool crashed = history_.unit && phase_of(*history_.unit) == UnitPhase::crashed;
  if (!has_answered_ && error.kind == ErrorKind::unavailable) initializing_ = true;
  if (!crashed && (is_excused(context, runtime) || (initializing_ && error.kind == ErrorKind::unavailable))) {
    if (!history_.starting_since) history_.starting_since = born_;
    return suspend(context, runtime, Health::starting, cat("it is starting: ", error.message));
  }
  // A socket that was typed or guessed, and has never been seen, may simply be the wrong one.
  const bool unconfirmed =
      !context.policy.text(keys::runtime_endpoint, runtime.name).empty() || runtime.process.pid == 0;
  if (!crashed && !runtime.listed_at && unconfirmed && error.kind == ErrorKind::not_found) {
    return suspend(context, runtime, Health::unknown,
                   cat("its socket has never been seen, so check the policy's Endpoint=: ", error.message));
  }

  end_round();
  steady_ = false;
  runtime.health = Health::failing;
  history_.starting_since.reset();
  history_.last_miss = error;
  history_.detail = error.message;
  if (const Runtime* lower = troubled_dependency(context.node, runtime)) {
    history_.streak = 0;
    history_.detail = cat("it waits for ", lower->name);
    return;
  }
  if (history_.streak++ == 0) {
    history_.first_miss = round_began_;
    history_.ping_passes.reset();
    news_ = true;
  }
  remember(context, false);
  if (history_.ping_passes == true &&
      history_.streak >= context.settings(CheckName::list).failure_threshold) {
    history_.slowness =
        cat("it answers its cheapest call, and no list for ", context.now - history_.first_miss);
  }
}

// Ends the round with no judgement.
void ListWatch::suspend(Context& context, Runtime& runtime, Health health, std::string detail) {
  end_round();
  steady_ = false;
  runtime.health = health;
  history_.streak = 0;
  history_.answers = 0;
  history_.detail = std::move(detail);
  if (health == Health::starting && !history_.starting_since) history_.starting_since = context.now;
  if (health != Health::stopped) return;
  superseded_ = round_;
  history_.standing.reset();
  history_.starting_since.reset();
  history_.crashes.clear();
}

void ListWatch::ping(Context& context, const Runtime& runtime) {
  if (std::exchange(pinging_, true)) return;
  ask(context, PingProbe{runtime.endpoint}, context.settings(CheckName::list).timeout,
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
bool ListWatch::is_excused(const Context& context, const Runtime& runtime) const {
  if (has_answered_ || !born_ || context.now >= *born_ + context.policy.duration(keys::start_allowance))
    return false;
  const bool said_ready =
      history_.unit && history_.unit->type.starts_with("notify") && runtime.own_main_process;
  return initializing_ || !said_ready;
}

void ListWatch::remember(const Context& context, bool passed) {
  const auto window = static_cast<std::size_t>(context.policy.number(keys::slow_window));
  recent_.push_back(passed);
  while (recent_.size() > window) recent_.pop_front();
  const auto failures = static_cast<std::size_t>(std::count(recent_.begin(), recent_.end(), false));
  if (failures == 0) history_.slowness.clear();
  if (passed && failures * 2 > window)
    history_.slowness = cat(failures, " of its last ", recent_.size(), " lists failed");
}

void ListWatch::end_round() {
  awaiting_list_ = false;
  cadence_.finish();
}

}  // namespace watchdog
