#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "checks/mounts/busy_mounts.h"
#include "checks/mounts/hung_mounts.h"
#include "checks/mounts/keys.h"
#include "checks/mounts/leaks.h"
#include "checks/mounts/pod_directory.h"
#include "checks/mounts/reasons.h"
#include "checks/mounts/table_growth.h"
#include "checks/pods/reasons.h"
#include "engine/modules.h"

namespace watchdog {
namespace mounts {
namespace {

// How long the first probe waits to learn of the daemons and the pods. It leaves `check` time to probe.
constexpr Duration startup_timeout = 6s;

// Surveys the mount tables, and hands what they show to the diagnoses.
class MountsCheck : public Check {
 public:
  CheckInfo info() const override { return checks::mounts; }

  void advance(Context& context) override {
    if (!started_) started_ = context.now;
    const bool waited = context.now - *started_ >= startup_timeout;
    if (!context.node.discovered && !waited) return;
    if (!unread_survey_ && tables_.begin(context, busy_.has_fresh_suspect(context))) start_survey(context);
    if (!size_) return;

    hung_.advance(context);
    if (!knows_pods(context) && !waited) return;
    if (unread_survey_) diagnose_tables(*std::exchange(unread_survey_, std::nullopt), context);
    busy_.advance(context);
  }

  void report(const Context& context, Report& report) const override {
    const int threshold = context.settings(checks::mounts).failure_threshold;
    CheckStatus status{.check = checks::mounts, .verdict = Verdict::healthy, .latency = latency_};
    if (size_)
      status.detail = cat(count_of(*size_, "mount"), " on the host, ", count_of(namespaces_, "namespace"));
    const std::size_t first = report.findings.size();
    for (const Watch* watch : watches()) {
      watch->streaks.add_confirmed(threshold, report.findings);
      if (watch->error || !watch->informed) status.verdict = Verdict::unknown;
      if (watch->error) status.detail = watch->error->message;
    }
    if (!context.node.pods_current) {
      for (std::size_t i = first; i < report.findings.size(); ++i) hold_without_api(report.findings[i]);
    }
    report.checks.push_back(std::move(status));
    if (size_) {
      report.gauges.push_back(
          {"host_mounts", "Entries in the host's mount table.", {}, static_cast<double>(*size_)});
    }
  }

  bool settled(const Context& /*context*/) const override {
    if (!size_) return tables_.error.has_value();
    return std::ranges::all_of(watches(), [](const Watch* watch) { return watch->cadence.has_finished(); });
  }

 private:
  std::array<const Watch*, 3> watches() const { return {&busy_.watch(), &hung_.watch(), &tables_}; }

  static bool knows_pods(const Context& context) {
    const NodeView& node = context.node;
    const bool expects_pods = node.kubelet && context.policy.check(checks::pods).enabled;
    return (node.pods_settled || !expects_pods) &&
           std::ranges::count(node.runtimes, Health::unknown, &Runtime::health) == 0;
  }

  // A leaked copy needs no word from the API server: the host itself has let go of it.
  static void hold_without_api(Finding& finding) {
    if (finding.reason == reasons::MountLeaked) return;
    for (ProposedAction& proposal : finding.proposals)
      proposal.hold = "the API server cannot confirm that the pod is deleted";
  }

  void start_survey(Context& context) {
    const Policy& policy = context.policy;
    const SurveyRequest request{.folders = folders_of(context.node),
                                .rescan = policy.duration(keys::rescan),
                                .limits = table_limits(policy)};
    context.ask(request, "node", context.settings(checks::mounts).timeout,
                [this, asked = context.now](Context& later, Result<Survey> survey) {
                  if (!survey) return tables_.failed(survey.error());
                  latency_ = later.now - asked;
                  later.record_latency(checks::mounts, "", later.now - asked);
                  size_ = survey->size.total;
                  namespaces_ = survey->namespaces;
                  hung_.note_survey(*survey);
                  unread_survey_ = std::move(*survey);
                });
  }

  void diagnose_tables(const Survey& survey, const Context& context) {
    busy_.note_mounted_pods(context, survey.mounted_pods);
    std::vector<Finding> findings = diagnose_leaks(survey, context.node);
    std::ranges::move(growth_.diagnose(survey, context), std::back_inserter(findings));
    tables_.saw(std::move(findings), context);
    if (survey.unread > 0) {
      tables_.failed(
          {ErrorKind::timeout, cat("no time was left to read ", count_of(survey.unread, "mount table"))});
    }
  }

  Watch tables_;
  BusyMounts busy_;
  HungMounts hung_;
  TableGrowth growth_;
  std::optional<Time> started_;
  std::optional<Survey> unread_survey_;  // It waits here until the pods are known.
  std::optional<std::size_t> size_;      // Of the host's table, once it has been read.
  std::size_t namespaces_ = 0;
  std::optional<Duration> latency_;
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
