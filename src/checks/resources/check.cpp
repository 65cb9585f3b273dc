#include <algorithm>
#include <map>

#include "base/text.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/resources/history.h"
#include "checks/resources/keys.h"
#include "checks/resources/limit_watch.h"
#include "checks/resources/reasons.h"
#include "checks/resources/reservation_watch.h"
#include "checks/resources/starvation.h"
#include "checks/resources/usage.h"
#include "engine/modules.h"

namespace watchdog::resources {
namespace {

// Any repair may need a hold for a shortage, not only a restart.
constexpr Duration period_while_alert = 10s;
constexpr Duration period_while_failing = 2s;
constexpr Duration survey_period_while_low = 1min;
constexpr Duration period_after_stuck_disk = 2min;
constexpr Duration storage_timeout = 30s;
constexpr int rounds_until_stale = 3;

bool applies(const NodeView& node) {
  return node.discovered && (!node.runtimes.empty() || node.kubelet);
}

Gauge gauge(std::string_view what, std::string help, const Figure& figure, std::int64_t amount) {
  const bool cpu = figure.resource.amount == &Amounts::cpu;
  return {.name = cat("reservation_", what, "_", cpu ? "cpu_cores" : figure.resource.json_name),
          .help = std::move(help),
          .labels = {{"reservation", std::string(figure.share.name)}},
          .value = static_cast<double>(amount) / (cpu ? 1000 : 1)};
}

// Takes the samples, hands them to the three watches, and tells remediation which restarts cannot help.
class ResourcesCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::resources; }

  void advance(Context& context) override {
    context.node.shortages.clear();
    if (!applies(context.node)) return;
    const std::vector<Daemon> daemons = running_daemons(context.node);
    reservations_.advance(context);
    watch_starvation(context, daemons);
    limits_.advance(context);

    const std::vector<std::string> failing = failing_daemons(context);
    const bool disk_stuck = disks_.error() && disks_.error()->kind == ErrorKind::stuck;
    if (!failing.empty() && !failing_since_ && !disk_stuck) disks_.hurry();
    failing_since_ = failing.empty() ? std::nullopt : std::optional(failing_since_.value_or(context.now));
    Duration period = context.settings(info()).period;
    if (!context.calm) period = std::min(period, period_while_alert);
    if (!failing.empty()) period = std::min(period, period_while_failing);
    if (!reservations_.reading() && usage_.due(context, period)) sample_usage(context, daemons);
    if (disks_.due(context, disk_stuck ? std::max(period, period_after_stuck_disk) : period))
      sample_disks(context);

    const Duration survey = context.policy.duration(keys::survey_period);
    const bool inotify_low = limits_.is_low(reasons::InotifyLow);
    if (inotify_.due(context, inotify_low ? std::min(survey, survey_period_while_low) : survey))
      count_inotify(context);
    if (!disk_stuck && context.time_left() > storage_timeout && storage_.due(context, survey))
      storage_.start(context, storage_request(context.node), storage_timeout);
    update_shortages(context, failing);
  }

  void withdraw(NodeView& node) const override { node.shortages.clear(); }

  void report(const Context& context, Report& report) const override {
    if (!applies(context.node)) return;
    // Starvation that explains a failure is known for certain, whatever else could not be read.
    const bool measured =
        (usage_.reply() && !usage_.error() && disks_.reply() && !disks_.error()) ||
        std::ranges::any_of(starvation_, [](const auto& entry) { return entry.second.explains_failure(); });
    report.checks.push_back({.check = info(),
                             .verdict = measured ? Verdict::healthy : Verdict::unknown,
                             .latency = usage_.latency(),
                             .detail = problems()});
    reservations_.report(report);
    for (const auto& [name, watch] : starvation_) watch.report(report);
    limits_.report(context, report);
    if (!use_) return;
    for (const Figure& figure : all_figures()) {
      report.gauges.push_back(
          gauge("used", "What the daemons under a reservation use.", figure, figure(*use_)));
      if (const std::int64_t reserved = figure(reservations_.reservations().reserved); reserved > 0)
        report.gauges.push_back(gauge("configured", "What is reserved.", figure, reserved));
    }
  }

  bool settled(const Context& context) const override {
    if (!applies(context.node)) return context.node.discovered;
    // Only the other checks can say whether a daemon is failing, and so needs a closer probe.
    return context.has_settled(checks::list) && context.has_settled(checks::kubelet) && usage_.finished() &&
           disks_.finished() && inotify_.finished() && !limits_.is_searching() &&
           std::ranges::all_of(starvation_, [&](const auto& entry) { return entry.second.settled(context); });
  }

 private:
  static std::vector<std::string> failing_daemons(const Context& context) {
    std::vector<std::string> failing;
    for (const Runtime& runtime : context.node.runtimes) {
      if (is_failing(context, runtime.name)) failing.push_back(runtime.name);
    }
    if (is_failing(context, kubelet_name)) failing.emplace_back(kubelet_name);
    return failing;
  }

  std::string problems() const {
    std::vector<std::string> problems;
    if (usage_.error()) problems.push_back("cannot read the daemons' use: " + usage_.error()->message);
    if (disks_.error()) {
      problems.push_back("cannot read the free disk space: " + disks_.error()->message);
    } else if (disks_.reply() && !disks_.reply()->problem.empty()) {
      problems.push_back("a folder is left out: " + disks_.reply()->problem);
    }
    if (!reservations_.problem().empty()) problems.push_back(reservations_.problem());
    return join(problems, "; ");
  }

  const Usage& latest() const {
    static const Usage none;
    return usage_.reply() ? *usage_.reply() : none;
  }

  void watch_starvation(Context& context, const std::vector<Daemon>& daemons) {
    std::erase_if(starvation_, [&daemons](const auto& entry) {
      return std::ranges::count(daemons, entry.second.process(), &Daemon::process) == 0;
    });
    for (const Daemon& daemon : daemons) {
      const auto use = std::ranges::find(latest().daemons, daemon.name, &DaemonUse::name);
      StarvationWatch& watch = starvation_.try_emplace(daemon.name, daemon).first->second;
      watch.advance(context, use != latest().daemons.end() && use->strained);
    }
  }

  void update_shortages(Context& context, const std::vector<std::string>& failing) const {
    std::map<std::string, std::string>& shortages = context.node.shortages;
    for (const auto& [name, watch] : starvation_) {
      if (const auto shortage = watch.shortage(context)) shortages[name] = *shortage;
    }
    limits_.update_shortages(latest().daemons, shortages);
    // A daemon that waits for a runtime under it is no better off for its own restart.
    for (std::size_t level = 0; level < 2; ++level) {
      for (const Runtime& runtime : context.node.runtimes) {
        const auto below = shortages.find(runtime.depends_on);
        if (below != shortages.end() && is_failing(context, runtime.depends_on) &&
            shortages[runtime.name].empty())
          shortages[runtime.name] = below->second;
      }
    }
    // A repair waits for the first samples after a failure, unless they cannot be had.
    const auto awaited = [this](const auto& probe) {
      return probe.running() && !probe.error() && probe.answered_at() < failing_since_;
    };
    if (!awaited(usage_) && !awaited(disks_)) return;
    for (const std::string& daemon : failing) shortages.try_emplace(daemon);
  }

  Duration max_age(const Context& context, Duration period) const {
    return rounds_until_stale * (period + context.settings(info()).timeout);
  }

  void sample_usage(Context& context, const std::vector<Daemon>& daemons) {
    const Reservations& reservations = reservations_.reservations();
    usage_.start(context, {daemons, reservations.kube_cgroup, reservations.system_cgroup},
                 context.settings(info()).timeout, [this](Context& later, const Result<Usage>& usage) {
                   if (usage) record_usage(later, latest(), *usage);
                 });
  }

  void record_usage(Context& context, const Usage& earlier, const Usage& usage) {
    context.record_latency(info(), "", usage_.latency().value_or(0s));
    limits_.observe(context, UsageRequest::kind, usage.limits,
                    max_age(context, context.settings(info()).period));

    const Shares storage = storage_.reply().value_or(Shares{});
    const Duration elapsed = earlier.groups.empty() ? 0s : usage.taken - earlier.taken;
    reservations_.compare(context, with_storage(contended_use(earlier, usage), storage), elapsed);
    if (elapsed <= 0s) return;  // CPU is a rate, so the first sample has none.
    use_ = with_storage(use_between(earlier, usage), storage);
    history_.record(context, *use_, elapsed);
    if (usage.inotify_refused != earlier.inotify_refused) inotify_.hurry();
  }

  void sample_disks(Context& context) {
    const CheckPolicy settings = context.settings(info());
    disks_.start(context, {watched_folders(context.node)}, settings.timeout,
                 [this, age = max_age(context, settings.period)](Context& later, const Result<Disks>& disks) {
                   if (disks) limits_.observe(later, DisksRequest::kind, disks->limits, age);
                 });
  }

  void count_inotify(Context& context) {
    inotify_.start(context, {}, context.settings(info()).timeout,
                   [this](Context& later, const Result<std::vector<LimitUsage>>& limits) {
                     if (limits)
                       limits_.observe(later, InotifyRequest::kind, *limits,
                                       max_age(later, survey_period_while_low));
                   });
  }

  Probe<UsageRequest> usage_;
  Probe<DisksRequest> disks_;
  Probe<InotifyRequest> inotify_;
  Probe<StorageRequest> storage_;
  std::optional<Time> failing_since_;  // Of any daemon.
  std::optional<Shares> use_;

  ReservationWatch reservations_;
  std::map<std::string, StarvationWatch> starvation_;  // By daemon.
  LimitWatch limits_;
  HistoryRecorder history_;
};

}  // namespace
}  // namespace watchdog::resources

namespace watchdog {

void add_resources_module(Modules& modules) {
  modules.checks.push_back(std::make_unique<resources::ResourcesCheck>());
  modules.keys.insert(modules.keys.end(), resources::keys::all.begin(), resources::keys::all.end());
  modules.add(reasons::of_resources);
}

}  // namespace watchdog
