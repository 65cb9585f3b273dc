#include "base/text.h"
#include "checks/kubelet/healthz.h"
#include "checks/kubelet/keys.h"
#include "checks/kubelet/pleg.h"
#include "checks/kubelet/reasons.h"
#include "checks/registry.h"

namespace watchdog::kubelet {
namespace {

class FlappingCheck : public Check {
 public:
  CheckInfo info() const override { return checks::kubelet; }

  void advance(Context& context) override { context.node.api.wanted = true; }

  void report(const Context& context, Report& report) const override {
    const ApiView& api = context.node.api;
    const std::vector<Time>& times = api.not_ready;
    if (std::ssize(times) < context.policy.number(flap_count_key)) return;
    Finding finding = make_finding(reasons::NodeFlapping, "node",
                                   cat("the node has gone NotReady ", count_of(times.size(), "time"),
                                       " in the last ", context.policy.duration(flap_window_key)),
                                   "compare the times with `runtime-watchdog incidents`, and check the "
                                   "reservations with `runtime-watchdog reserve`");
    finding.since = times.front();
    if (!api.not_ready_message.empty()) finding.cause = "last time: " + api.not_ready_message;
    constexpr std::size_t shown = 10;
    for (std::size_t index = times.size() - std::min(times.size(), shown); index < times.size(); ++index) {
      finding.evidence.push_back("NotReady at " + format_utc(context.wall - (context.now - times[index])));
    }
    report.findings.push_back(std::move(finding));
  }

  bool settled(const Context& context) const override {
    return context.node.kubelet ? context.node.api.attempted : context.node.discovered;
  }
};

}  // namespace
}  // namespace watchdog::kubelet

void watchdog::add_kubelet_module(Modules& modules) {
  using namespace kubelet;
  modules.checks.push_back(make_healthz_check());
  modules.checks.push_back(make_pleg_check());
  modules.checks.push_back(std::make_unique<FlappingCheck>());
  modules.add({pleg_after_key, kubelet_patience_key, flap_count_key, flap_window_key});
  modules.add(reasons::of_kubelet);
}
