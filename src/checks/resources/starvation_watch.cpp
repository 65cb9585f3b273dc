#include "checks/resources/starvation_watch.h"

#include <algorithm>

#include "base/text.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/resources/keys.h"
#include "checks/resources/reasons.h"
#include "checks/resources/usage.h"
#include "engine/kubelet_runtime.h"

namespace watchdog::resources {
namespace {

constexpr Duration probe_period_while_failing = 1s;
constexpr Duration probe_period_while_starved = 5s;
constexpr Duration probe_period_while_unconfirmed = 10s;
constexpr Duration probe_timeout = 5s;
constexpr Duration consumers_period = 30s;

// A miss, or a start within its allowance, is worth a probe and a hold. Only this is worth an alarm.
bool has_failed(const Context& context, std::string_view daemon) {
  if (!is_failing(context, daemon)) return false;
  const Runtime* runtime = context.node.find_runtime(daemon);
  const auto says_so = [&](const CheckStatus& status) {
    // The kubelet's streak also counts while it starts.
    if (runtime == nullptr) return status.check == checks::kubelet && status.verdict == Verdict::unhealthy;
    return status.check == checks::list && status.runtime == daemon &&
           (status.verdict == Verdict::unhealthy ||
            status.streak >= context.settings(checks::list).failure_threshold);
  };
  if (std::ranges::any_of(context.previous.checks, says_so)) return true;
  if (runtime == nullptr || runtime->health == Health::starting) return false;
  // An outage stands until it is proved over, though a late answer has ended its streak.
  return context.once || std::ranges::any_of(context.previous.findings, [daemon](const Finding& finding) {
           return finding.reason == reasons::RuntimeUnresponsive && finding.runtime == daemon;
         });
}

// A quota or a memory limit stops the whole cgroup, so one probe is proof. Busy neighbours delay any process
// now and then.
bool is_at_limit(const Starvation& starvation) {
  return starvation.bottleneck == Bottleneck::cpu ? starvation.waits.throttled : starvation.waits.thrashing;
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
         std::ranges::any_of(context.previous.findings, [daemon](const Finding& finding) {
           return finding.reason == reasons::RuntimeDown && finding.runtime == daemon;
         });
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

void StarvationWatch::advance(Context& context, const std::vector<Daemon>& daemons) {
  std::erase_if(watched_, [&daemons](const auto& entry) {
    return std::ranges::count(daemons, entry.second.daemon.process, &Daemon::process) == 0;
  });
  for (const Daemon& daemon : daemons) {
    advance(context, watched_.try_emplace(daemon.name, Watched{.daemon = daemon}).first->second);
  }
}

void StarvationWatch::advance(Context& context, Watched& watched) {
  watched.failed = has_failed(context, watched.daemon.name);
  watched.explains = watched.raised && watched.starvation && watched.confirmed_at &&
                     (is_at_limit(*watched.starvation) || !has_other_cause(context, watched.daemon.name));
  if (!is_failing(context, watched.daemon.name)) {
    watched.failing_since.reset();
    watched.awaits_probe = false;
  } else if (!watched.failing_since) {
    watched.failing_since = context.now;
    watched.awaits_probe = true;
    watched.probes.hurry();
  }

  Duration period = context.settings(checks::resources).period;
  if (watched.starvation || !context.calm) period = std::min(period, probe_period_while_unconfirmed);
  if (watched.raised) period = std::min(period, probe_period_while_starved);
  if (watched.failing_since) period = std::min(period, probe_period_while_failing);
  const bool suspect = watched.failing_since || watched.strained || watched.starvation;
  if (suspect && watched.probes.begin(context, context.once ? forever : period)) probe(context, watched);
  if (watched.raised && watched.starvation && watched.surveys.begin(context, consumers_period)) {
    survey_consumers(context, watched, watched.starvation->bottleneck);
  }
}

void StarvationWatch::probe(Context& context, Watched& watched) {
  const auto on_reply = [this, daemon = watched.daemon](Context& later, const Result<Waits>& waits) {
    Watched* const seen = find(daemon);
    if (seen == nullptr) return;
    seen->probes.finish();
    seen->awaits_probe = false;
    record(later, *seen, waits);
  };
  context.ask(WaitsRequest{watched.daemon.process}, watched.daemon.name, probe_timeout, on_reply);
}

void StarvationWatch::record(const Context& context, Watched& watched, const Result<Waits>& waits) {
  // A probe that fails proves nothing, least of all on a starved node, so the hold outlasts a few.
  if (!waits && context.now - watched.last_seen < 1min) return;
  const int threshold = context.settings(checks::resources).failure_threshold;
  const Duration clear_after = context.policy.duration(keys::starved_clear);
  const auto starvation = waits ? judge_waits(*waits, context.policy) : std::nullopt;
  watched.recent.push_back(starvation.has_value());
  while (std::ssize(watched.recent) >= 2 * threshold) watched.recent.pop_front();
  const bool sustained = std::ranges::count(watched.recent, true) >= threshold;

  if (starvation && (sustained || is_at_limit(*starvation))) {
    watched.confirmed_at = context.now;
  } else if (watched.confirmed_at && context.now - *watched.confirmed_at >= clear_after) {
    watched.confirmed_at.reset();
  }
  if (starvation) {
    if (!watched.starvation) watched.first_seen = context.now;
    if (!watched.starvation || watched.starvation->bottleneck != starvation->bottleneck)
      watched.surveys.hurry();
    watched.starvation = starvation;
    watched.last_seen = context.now;
    watched.raised |= watched.failing_since || sustained;
  } else if (!watched.raised || context.now - watched.last_seen >= clear_after || (waits && waits->stopped)) {
    watched.raised = false;
    watched.starvation.reset();
    watched.confirmed_at.reset();
    watched.recent.clear();
    watched.consumers.clear();
  }
}

void StarvationWatch::survey_consumers(Context& context, Watched& watched, Bottleneck bottleneck) {
  context.ask(
      ConsumersRequest{bottleneck}, watched.daemon.name, probe_timeout,
      [this, bottleneck, daemon = watched.daemon](Context& later, const Result<std::vector<Consumer>>& top) {
        Watched* const seen = find(daemon);
        if (seen == nullptr) return;
        seen->surveys.finish();
        if (top) seen->consumers = describe(*top, bottleneck, later.node);
      });
}

StarvationWatch::Watched* StarvationWatch::find(const Daemon& daemon) {
  const auto found = watched_.find(daemon.name);
  return found != watched_.end() && found->second.daemon.process == daemon.process ? &found->second : nullptr;
}

void StarvationWatch::observe(const Usage& usage) {
  for (const DaemonUse& use : usage.daemons) {
    if (const auto found = watched_.find(use.name); found != watched_.end())
      found->second.strained = use.strained;
  }
}

void StarvationWatch::report(Report& report) const {
  for (const auto& [name, watched] : watched_) {
    if (!watched.raised || !watched.starvation) continue;
    Finding finding = starved_finding(watched.daemon, *watched.starvation, watched.consumers);
    finding.severity = watched.failed && watched.explains ? Severity::critical : Severity::warning;
    finding.since = watched.first_seen;
    report.findings.push_back(std::move(finding));
  }
}

bool StarvationWatch::explains_a_failure() const {
  return std::ranges::any_of(
      watched_, [](const auto& entry) { return entry.second.explains && entry.second.failing_since; });
}

bool StarvationWatch::settled(const Context& context) const {
  return std::ranges::none_of(watched_, [&context](const auto& entry) {
    const Watched& watched = entry.second;
    const bool unnoticed = (!watched.failing_since && is_failing(context, entry.first)) ||
                           (watched.raised && !watched.failed && has_failed(context, entry.first));
    return unnoticed || watched.probes.running() || watched.surveys.running();
  });
}

std::map<std::string, std::string> StarvationWatch::shortages(const Context& context) const {
  std::map<std::string, std::string> shortages;
  for (const auto& [name, watched] : watched_) {
    if (watched.explains && watched.starvation) {
      shortages[name] =
          cat(describe(watched.daemon, *watched.starvation), ": ", binding_limit(*watched.starvation));
    } else if ((watched.awaits_probe || watched.starvation) && watched.failing_since &&
               context.now - *watched.failing_since < probe_timeout) {
      shortages[name] = "";
    }
  }
  return shortages;
}

}  // namespace watchdog::resources
