#include <algorithm>

#include "base/text.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/resources/history.h"
#include "checks/resources/keys.h"
#include "checks/resources/limit_watch.h"
#include "checks/resources/reasons.h"
#include "checks/resources/reservation_watch.h"
#include "checks/resources/starvation_watch.h"
#include "checks/resources/usage.h"
#include "engine/modules.h"

namespace watchdog::resources {
namespace {

// Any repair may need a hold for a shortage, not only a restart.
constexpr Duration period_while_alert = 10s;
constexpr Duration period_while_failing = 2s;
constexpr Duration survey_period_while_low = 1min;
constexpr Duration period_after_stuck_disk = 2min;
constexpr int rounds_until_stale = 3;

// Takes the samples, hands them to the three watches, and tells the ladder which restarts cannot help.
class ResourcesCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::resources; }

  void advance(Context& context) override {
    NodeView& node = context.node;
    node.shortages.clear();
    if (!applies(node)) return;
    const std::vector<Daemon> daemons = running_daemons(node);
    reservations_.advance(context);
    starvation_.advance(context, daemons);
    note_failures(context);
    expire_limits(context);

    Duration period = context.settings(info()).period;
    if (!context.calm) period = std::min(period, period_while_alert);
    if (!failing_.empty()) period = std::min(period, period_while_failing);
    Duration survey = context.policy.duration(keys::survey_period);
    if (context.once) period = survey = forever;
    if (reservations_.settled() && usage_.cadence.begin(context, period)) sample_usage(context, daemons);
    if (disks_.cadence.begin(context, disk_stuck_ ? std::max(period, period_after_stuck_disk) : period)) {
      sample_disks(context);
    }
    const bool watch_inotify = !context.once && limits_.is_low(reasons::InotifyLow);
    if (inotify_.begin(context, watch_inotify ? std::min(survey, survey_period_while_low) : survey)) {
      count_inotify(context);
    }
    if (!context.once && !disk_stuck_ && storage_cadence_.begin(context, survey)) add_up_storage(context);
    node.shortages = shortages(context);
  }

  void withdraw(NodeView& node) const override { node.shortages.clear(); }

  void report(const Context& context, Report& report) const override {
    if (!applies(context.node)) return;
    // Starvation that explains a failure is known for certain, whatever else could not be read.
    const bool measured = (usage_.succeeded && disks_.succeeded) || starvation_.explains_a_failure();
    std::vector<std::string> problems{usage_.problem, disks_.problem, reservations_.problem()};
    std::erase(problems, "");
    report.checks.push_back({.check = info(),
                             .verdict = measured ? Verdict::healthy : Verdict::unknown,
                             .latency = latency_,
                             .detail = join(problems, "; ")});
    reservations_.report(context, report);
    starvation_.report(report);
    limits_.report(context, report);
  }

  bool settled(const Context& context) const override {
    if (!context.node.discovered) return false;
    if (!applies(context.node)) return true;
    // Only the other checks can say whether a daemon is failing, and so needs a closer probe.
    return context.has_settled(checks::list) && context.has_settled(checks::kubelet) &&
           usage_.cadence.has_finished() && disks_.cadence.has_finished() && inotify_.has_finished() &&
           starvation_.settled(context);
  }

 private:
  struct Probe {
    Cadence cadence;
    bool succeeded = false;
    bool awaited = false;  // It has not ended since a daemon began to fail.
    std::string problem;

    template <class Reply>
    bool finish(const Result<Reply>& reply, std::string_view task) {
      cadence.finish();
      awaited = false;
      succeeded = static_cast<bool>(reply);
      problem = reply ? "" : cat("cannot ", task, ": ", reply.error().message);
      return succeeded;
    }
  };

  static bool applies(const NodeView& node) {
    return node.discovered && (!node.runtimes.empty() || node.kubelet);
  }

  void note_failures(const Context& context) {
    std::set<std::string> failing;
    for (const Runtime& runtime : context.node.runtimes) {
      if (is_failing(context, runtime.name)) failing.insert(runtime.name);
    }
    if (is_failing(context, kubelet_name)) failing.emplace(kubelet_name);
    if (!context.once && failing_.empty() && !failing.empty()) {
      usage_.cadence.hurry();
      usage_.awaited = true;
      if (!disk_stuck_) {
        disks_.cadence.hurry();
        disks_.awaited = true;
      }
    }
    failing_ = std::move(failing);
  }

  void expire_limits(const Context& context) {
    const CheckPolicy settings = context.settings(info());
    for (const auto& [probe, period] : {std::pair{UsageRequest::kind, settings.period},
                                        {DisksRequest::kind, settings.period},
                                        {InotifyRequest::kind, survey_period_while_low}}) {
      limits_.expire(context, probe, rounds_until_stale * (period + settings.timeout));
    }
  }

  std::map<std::string, std::string> shortages(const Context& context) const {
    std::map<std::string, std::string> shortages = starvation_.shortages(context);
    limits_.steer(latest_, shortages);
    // A daemon that waits for a runtime under it is no better off for its own restart.
    for (std::size_t level = 0; level < 2; ++level) {
      for (const Runtime& runtime : context.node.runtimes) {
        const auto below = shortages.find(runtime.depends_on);
        if (below != shortages.end() && failing_.contains(runtime.depends_on) &&
            shortages[runtime.name].empty()) {
          shortages[runtime.name] = below->second;
        }
      }
    }
    if (usage_.awaited || disks_.awaited) {
      for (const std::string& daemon : failing_) shortages.try_emplace(daemon);
    }
    return shortages;
  }

  void sample_usage(Context& context, const std::vector<Daemon>& daemons) {
    const Reservations& reservations = reservations_.reservations();
    const UsageRequest request{daemons, reservations.kube_cgroup, reservations.system_cgroup};
    context.ask(request, "", context.settings(info()).timeout,
                [this, asked = context.now](Context& later, Result<Usage> usage) {
                  if (!usage_.finish(usage, "read the daemons' use")) return;
                  latency_ = later.now - asked;
                  later.record_latency(info(), "", *latency_);
                  starvation_.observe(*usage);
                  limits_.observe(later, UsageRequest::kind, usage->limits);
                  if (!later.once && usage->inotify_refused != latest_.inotify_refused) inotify_.hurry();
                  account(later, *usage);
                  latest_ = std::move(*usage);
                });
  }

  void account(Context& context, const Usage& usage) {
    Shares use = use_between(latest_, usage);
    Shares contended = contended_use(latest_, usage);
    use.kube.storage = contended.kube.storage = storage_.kube.storage;
    use.system.storage = contended.system.storage = storage_.system.storage;
    // CPU is a rate, so the first sample has none. `check` takes no second one.
    const Duration elapsed = latest_.groups.empty() ? 0s : usage.taken - latest_.taken;
    if (context.once || elapsed > 0s) reservations_.observe(context, use, contended, elapsed);
    if (!context.once && elapsed > 0s) history_.record(context, use, elapsed);
  }

  void sample_disks(Context& context) {
    context.ask(DisksRequest{daemon_folders(context.node)}, "", context.settings(info()).timeout,
                [this](Context& later, const Result<Disks>& disks) {
                  disk_stuck_ = disks.failed_with(ErrorKind::stuck);
                  if (!disks_.finish(disks, "read the free disk space")) return;
                  if (!disks->problem.empty()) disks_.problem = "a folder is left out: " + disks->problem;
                  limits_.observe(later, DisksRequest::kind, disks->limits);
                });
  }

  void count_inotify(Context& context) {
    context.ask(InotifyRequest{}, "", context.settings(info()).timeout,
                [this](Context& later, const Result<std::vector<LimitUsage>>& limits) {
                  inotify_.finish();
                  if (limits) limits_.observe(later, InotifyRequest::kind, *limits);
                });
  }

  void add_up_storage(Context& context) {
    context.ask(storage_request(context.node), "", 30s, [this](Context&, const Result<Shares>& storage) {
      storage_cadence_.finish();
      if (storage) storage_ = *storage;
    });
  }

  ReservationWatch reservations_;
  StarvationWatch starvation_;
  LimitWatch limits_;
  HistoryRecorder history_;

  Probe usage_;
  Probe disks_;
  Cadence inotify_;
  Cadence storage_cadence_;
  bool disk_stuck_ = false;
  std::set<std::string> failing_;

  Usage latest_;
  Shares storage_;
  std::optional<Duration> latency_;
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
