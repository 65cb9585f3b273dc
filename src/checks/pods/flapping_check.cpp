#include "base/text.h"
#include "checks/kubelet/reasons.h"
#include "checks/pods/checks.h"
#include "checks/pods/keys.h"

namespace watchdog::cluster {
namespace {

class FlappingCheck : public Check {
 public:
  explicit FlappingCheck(std::shared_ptr<ApiCache> link) : api_(std::move(link)) {}

  CheckInfo info() const override { return checks::kubelet; }

  void advance(Context& context) override { api_->advance(context); }

  void report(const Context& context, Report& report) const override {
    const Recollection& recollection = api_->recollection();
    const std::vector<Time>& times = recollection.not_ready();
    if (std::ssize(times) < context.policy.number(flap_count_key)) return;
    Finding finding = make_finding(reasons::NodeFlapping, "node",
                                   cat("the node has gone NotReady ", count_of(times.size(), "time"),
                                       " in the last ", context.policy.duration(flap_window_key)),
                                   "compare the times with `runtime-watchdog incidents`, and check the "
                                   "reservations with `runtime-watchdog reserve`");
    finding.since = times.front();
    if (!recollection.last_complaint().empty()) finding.cause = "last time: " + recollection.last_complaint();
    constexpr std::size_t shown = 10;
    for (std::size_t index = times.size() - std::min(times.size(), shown); index < times.size(); ++index) {
      finding.evidence.push_back("NotReady at " + format_utc(context.wall - (context.now - times[index])));
    }
    report.findings.push_back(std::move(finding));
  }

  bool settled(const Context& context) const override {
    return context.node.kubelet ? api_->recollection().loaded() : context.node.discovered;
  }

 private:
  std::shared_ptr<ApiCache> api_;
};

}  // namespace

std::unique_ptr<Check> make_flapping_check(std::shared_ptr<ApiCache> link) {
  return std::make_unique<FlappingCheck>(std::move(link));
}

}  // namespace watchdog::cluster
