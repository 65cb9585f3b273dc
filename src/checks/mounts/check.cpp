#include <algorithm>
#include <iterator>
#include <utility>

#include "base/text.h"
#include "checks/mounts/pod_directory.h"
#include "checks/mounts/rules.h"
#include "checks/pods/reasons.h"
#include "engine/modules.h"

namespace watchdog {
namespace mounts {
namespace {

// How long the first probe waits to learn of the daemons and the pods. It leaves `check` time to probe.
constexpr Duration startup_timeout = 6s;

bool knows_pods(const Context& context) {
  const NodeView& node = context.node;
  const bool expects_pods = node.kubelet && context.policy.check(checks::pods).enabled;
  return (node.pods_settled || !expects_pods) &&
         std::ranges::count(node.runtimes, Health::unknown, &Runtime::health) == 0;
}

// Surveys the mount tables, and hands what they show to the rules.
class MountsCheck : public Check {
 public:
  CheckInfo info() const override { return checks::mounts; }

  void advance(Context& context) override {
    if (!started_) started_ = context.now;
    const bool waited = context.now - *started_ >= startup_timeout;
    if (!context.node.discovered && !waited) return;
    const std::optional<Survey>& survey = tables_.probe.reply();
    // A survey is costly, and a pod that has ended stays in our view for a while.
    const Duration overdue_after = 3 * context.policy.duration(keys::recheck);
    const bool urgent = busy_.has_fresh_suspect(context, overdue_after) || (survey && survey->unread > 0);
    if (!undiagnosed_ && tables_.due(context, urgent)) start_survey(context);
    if (!survey) return;

    hung_.advance(context);
    if (!knows_pods(context) && !waited) return;
    if (std::exchange(undiagnosed_, false)) {
      busy_.note_mounted_pods(context, survey->mounted_pods);
      std::vector<Finding> findings = diagnose_leaks(*survey, context.node, context.now);
      std::ranges::move(growth_.diagnose(*survey, context), std::back_inserter(findings));
      tables_.update(std::move(findings), context);
    }
    busy_.advance(context);
  }

  void report(const Context& context, Report& report) const override {
    CheckStatus status{.check = checks::mounts, .verdict = Verdict::healthy, .latency = latency_};
    if (const std::optional<Survey>& survey = tables_.probe.reply()) {
      const std::size_t size = survey->size.total;
      report.gauges.push_back(
          {"host_mounts", "Entries in the host's mount table.", {}, static_cast<double>(size)});
      status.detail =
          cat(count_of(size, "mount"), " on the host, ", count_of(survey->namespaces, "namespace"));
      if (survey->unread > 0) {
        status.verdict = Verdict::unknown;
        status.detail = cat("no time was left to read ", count_of(survey->unread, "mount table"));
      }
    }
    const std::size_t first = report.findings.size();
    busy_.watch.report(context, status, report.findings);
    hung_.watch.report(context, status, report.findings);
    for (std::size_t i = first; i < report.findings.size() && !context.node.pods_current; ++i) {
      for (ProposedAction& proposal : report.findings[i].proposals)
        proposal.hold = "the API server cannot confirm that the pod is deleted";
    }
    // A leaked copy needs no word from the API server: the host itself has unmounted it.
    tables_.report(context, status, report.findings);
    report.checks.push_back(std::move(status));
  }

  bool settled(const Context& /*context*/) const override {
    return tables_.probe.finished() && !undiagnosed_ && !busy_.watch.probe.running() &&
           !hung_.watch.probe.running();
  }

 private:
  void start_survey(Context& context) {
    const SurveyRequest request{.folders = folders_of(context.node),
                                .rescan = context.policy.duration(keys::rescan),
                                .limits = table_limits(context.policy)};
    tables_.probe.start(context, request, context.settings(checks::mounts).timeout,
                        [this](Context& later, const Result<Survey>& survey) {
                          if (!survey) return;
                          latency_ = tables_.probe.latency();
                          later.record_latency(checks::mounts, "", *latency_);
                          hung_.note_survey(*survey);
                          undiagnosed_ = true;
                        });
  }

  Watch<SurveyRequest> tables_;
  BusyMounts busy_;
  HungMounts hung_;
  TableGrowth growth_;
  std::optional<Time> started_;
  std::optional<Duration> latency_;  // Of the last survey that succeeded.
  bool undiagnosed_ = false;         // The latest survey waits until the pods are known.
};

}  // namespace
}  // namespace mounts

void add_mounts_module(Modules& modules) {
  using namespace mounts::keys;
  modules.checks.push_back(std::make_unique<mounts::MountsCheck>());
  modules.keys.insert(modules.keys.end(), {recheck, rescan, busy_wait, hung_wait, max_mounts, max_stack,
                                           max_growth, growth_window});
  modules.add(reasons::of_mounts);
}

}  // namespace watchdog
