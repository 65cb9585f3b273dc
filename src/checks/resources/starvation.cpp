#include "checks/resources/starvation.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/resources/keys.h"
#include "checks/resources/reasons.h"
#include "checks/resources/usage.h"
#include "engine/node_view.h"

namespace watchdog::resources {
namespace {

constexpr Duration period_while_failing = 1s;
constexpr Duration period_while_reported = 5s;
constexpr Duration period_while_unconfirmed = 10s;
constexpr Duration consumers_period = 30s;
constexpr Duration probe_timeout = 5s;

std::string_view name_of(Bottleneck bottleneck) {
  return bottleneck == Bottleneck::cpu ? "CPU" : bottleneck == Bottleneck::memory ? "memory" : "I/O";
}

int cpu_wait(const Waits& waits, const Policy& policy) {
  // One that spins in a loop also queues for CPU on a busy node, yet more of it would not help.
  if (waits.millicores >= policy.number(keys::ample_cpu)) return 0;
  return std::max(waits.denied_cpu, waits.throttled ? waits.runnable - waits.millicores / 10 : 0);
}

// PSI covers the whole cgroup, so it counts only as far as the daemon's own threads were held up.
int memory_wait(const Waits& waits) {
  const int held_up = std::min(100, waits.blocked + waits.runnable);
  return std::max({waits.blocked_on_memory, std::min(held_up, waits.memory_pressure.value_or(0)),
                   waits.thrashing ? held_up : 0});
}

int io_wait(const Waits& waits) {
  // The whole node's PSI, since a wait for the journal shows only in the cgroup of the thread that writes it.
  if (waits.io_stands_still && waits.node_io_pressure == 0 && waits.io_pressure.value_or(0) == 0) return 0;
  return std::max(waits.blocked_on_io, std::min(waits.blocked, waits.io_pressure.value_or(0)));
}

// Goes by the daemon's own threads. A busy node or a busy cgroup alone is no starvation.
std::optional<Starvation> judge_waits(const Waits& waits, const Policy& policy) {
  if (waits.stopped) return std::nullopt;
  // Memory comes first, since a lack of it shows as I/O too.
  const std::array candidates{
      Starvation{Bottleneck::memory, memory_wait(waits), waits.memory_limit, waits.thrashing, waits},
      Starvation{Bottleneck::cpu, cpu_wait(waits, policy), waits.cpu_limit, waits.throttled, waits},
      Starvation{Bottleneck::io, io_wait(waits), waits.io_limit, waits.thrashing, waits}};
  for (const Starvation& starvation : candidates) {
    if (starvation.percent >= policy.number(keys::starved_percent)) return starvation;
  }
  return std::nullopt;
}

std::string describe(const Daemon& daemon, const Starvation& starvation) {
  return cat(daemon.name, " waits for ", name_of(starvation.bottleneck), " ", starvation.percent,
             "% of the time");
}

bool has_finding(const Context& context, const Reason& reason, std::string_view runtime) {
  return std::ranges::any_of(context.previous.findings, [&](const Finding& finding) {
    return finding.reason == reason && finding.runtime == runtime;
  });
}

// One missed call, or a start within its allowance, is worth a probe and a hold. Only this is worth an alarm.
bool has_failed(const Context& context, std::string_view daemon) {
  if (!is_failing(context, daemon)) return false;
  const Runtime* runtime = context.node.find_runtime(daemon);
  const int threshold = context.settings(checks::list).failure_threshold;
  const auto says_so = [&](const CheckStatus& status) {
    // The kubelet's streak also counts while it starts.
    if (runtime == nullptr) return status.check == checks::kubelet && status.verdict == Verdict::unhealthy;
    return status.check == checks::list && status.runtime == daemon &&
           (status.verdict == Verdict::unhealthy || status.streak >= threshold);
  };
  if (std::ranges::any_of(context.previous.checks, says_so)) return true;
  if (runtime == nullptr || runtime->health == Health::starting) return false;
  // A failing runtime has missed at least one call. An outage stands until it is proved over, though a late
  // answer has ended its streak.
  return threshold <= 1 || has_finding(context, reasons::RuntimeUnresponsive, daemon);
}

// Whether something else is known that makes this daemon fail, on a node with no shortage too.
bool has_other_cause(const Context& context, std::string_view daemon) {
  const NodeView& node = context.node;
  const Runtime* runtime = node.find_runtime(daemon);
  const Runtime* below = runtime != nullptr ? node.find_runtime(runtime->depends_on) : kubelet_runtime(node);
  if (below != nullptr && below->health != Health::answering && below->health != Health::unknown) return true;
  // Shims share their daemon's cgroup, so a shortage would not single out a few of them.
  const auto has_wedged_shim = [&node](const Runtime* owner) {
    return owner != nullptr && !owner->stuck_shims.empty() && !owner->most_shims_stuck &&
           !owner->shims_pending && std::ssize(owner->stuck_shims) < count_pods(node);
  };
  if (has_wedged_shim(runtime) || has_wedged_shim(below)) return true;
  // A slow daemon still has its socket.
  return runtime != nullptr && runtime->health == Health::failing &&
         has_finding(context, reasons::RuntimeDown, daemon);
}

}  // namespace

bool is_failing(const Context& context, std::string_view daemon) {
  if (const Runtime* runtime = context.node.find_runtime(daemon)) {
    return runtime->health == Health::failing || runtime->health == Health::starting;
  }
  return std::ranges::any_of(context.previous.checks, [](const CheckStatus& status) {
    return status.check == checks::kubelet && status.streak > 0;
  });
}

void StarvationWatch::advance(Context& context, bool strained) {
  const bool reported = episode_ && episode_->reported;
  failed_ = has_failed(context, daemon_.name);
  explains_ = reported && episode_->confirmed_at &&
              (episode_->latest.at_limit || !has_other_cause(context, daemon_.name));
  if (!is_failing(context, daemon_.name)) {
    failing_since_.reset();
  } else if (!failing_since_) {
    failing_since_ = context.now;
    waits_.hurry();
  }

  Duration period = context.settings(checks::resources).period;
  if (episode_ || !context.calm) period = std::min(period, period_while_unconfirmed);
  if (reported) period = std::min(period, period_while_reported);
  if (failing_since_) period = std::min(period, period_while_failing);
  if ((failing_since_ || strained || episode_) && waits_.due(context, period)) {
    waits_.start(context, {daemon_.process}, probe_timeout,
                 [this](Context& later, const Result<Waits>& waits) { record(later, waits); });
  }
  if (reported && consumers_.due(context, consumers_period))
    find_consumers(context, episode_->latest.bottleneck);
}

void StarvationWatch::record(const Context& context, const Result<Waits>& waits) {
  const auto starvation = waits ? judge_waits(*waits, context.policy) : std::nullopt;
  if (starvation && (!episode_ || episode_->latest.bottleneck != starvation->bottleneck)) consumers_.hurry();
  if (starvation && !episode_) episode_ = Episode{.first_seen = context.now};
  // A probe that fails proves nothing, least of all on a starved node, so the hold outlasts a few.
  if (!episode_ || (!waits && context.now - episode_->last_seen < 1min)) return;

  Episode& episode = *episode_;
  const int threshold = context.settings(checks::resources).failure_threshold;
  const Duration clear_after = context.policy.duration(keys::starved_clear);
  episode.recent.push_back(starvation.has_value());
  while (std::ssize(episode.recent) >= 2 * threshold) episode.recent.pop_front();
  const bool sustained = std::ranges::count(episode.recent, true) >= threshold;

  if (starvation && (sustained || starvation->at_limit)) {
    episode.confirmed_at = context.now;
  } else if (episode.confirmed_at && context.now - *episode.confirmed_at >= clear_after) {
    episode.confirmed_at.reset();
  }
  if (starvation) {
    episode.latest = *starvation;
    episode.last_seen = context.now;
    episode.reported |= failing_since_ || sustained;
  } else if (!episode.reported || context.now - episode.last_seen >= clear_after ||
             (waits && waits->stopped)) {
    episode_.reset();
  }
}

void StarvationWatch::find_consumers(Context& context, Bottleneck bottleneck) {
  const auto on_reply = [this, bottleneck](Context& later, const Result<std::vector<Holder>>& top) {
    if (!top || !episode_) return;
    std::vector<std::string> parts;
    for (const Holder& consumer : *top) {
      const std::string owner = owner_of(consumer.who, later.node);
      parts.push_back(
          cat(owner.empty() ? consumer.who.name : owner, " ",
              bottleneck == Bottleneck::cpu ? cat(consumer.amount, "m") : format_bytes(consumer.amount),
              bottleneck == Bottleneck::io ? "/s" : ""));
    }
    episode_->consumers = join(parts, ", ");
  };
  consumers_.start(context, {bottleneck}, probe_timeout, on_reply);
}

void StarvationWatch::report(Report& report) const {
  if (!episode_ || !episode_->reported) return;
  const Starvation& starvation = episode_->latest;
  Finding finding =
      make_finding(reasons::DaemonStarved, "starved/" + daemon_.name, describe(daemon_, starvation),
                   cat("give it more ", name_of(starvation.bottleneck),
                       " or limit the top consumers, since a restart cannot help; `runtime-watchdog "
                       "reserve` says what to reserve"));
  finding.severity = failed_ && explains_ ? Severity::critical : Severity::warning;
  finding.since = episode_->first_seen;
  if (daemon_.name != kubelet_name) finding.runtime = daemon_.name;
  finding.unit = daemon_.unit;
  finding.pid = daemon_.process.pid;
  finding.cause = starvation.limit;
  if (!episode_->consumers.empty()) finding.cause += "; top consumers: " + episode_->consumers;

  const Waits& waits = starvation.waits;
  finding.evidence.push_back(cat("it got ", waits.millicores, "m of CPU; a thread was runnable ",
                                 waits.runnable, "% of the time, and blocked ", waits.blocked, "%"));
  if (waits.cpu_pressure) {
    finding.evidence.push_back(cat("PSI of its cgroup: cpu ", *waits.cpu_pressure, "%, memory ",
                                   waits.memory_pressure.value_or(0), "%, io ", waits.io_pressure.value_or(0),
                                   "%"));
  }
  report.findings.push_back(std::move(finding));
}

bool StarvationWatch::settled(const Context& context) const {
  // The other checks may have found a failure since the last step.
  const bool unnoticed = (!failing_since_ && is_failing(context, daemon_.name)) ||
                         (episode_ && episode_->reported && !failed_ && has_failed(context, daemon_.name));
  return !unnoticed && !waits_.running() && !consumers_.running();
}

std::optional<std::string> StarvationWatch::shortage(const Context& context) const {
  if (explains_ && episode_) return cat(describe(daemon_, episode_->latest), ": ", episode_->latest.limit);
  // A repair waits briefly for the first probe after a failure, and longer for those that may confirm what
  // it saw, since probes are slow on a starved node too.
  const Duration limit = episode_ ? 2 * probe_timeout : probe_timeout;
  if (!failing_since_ || context.now - *failing_since_ >= limit) return std::nullopt;
  const bool awaited = waits_.running() && waits_.answered_at() < failing_since_;
  return awaited || episode_ ? std::optional<std::string>("") : std::nullopt;
}

}  // namespace watchdog::resources
