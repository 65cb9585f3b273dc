#include <algorithm>
#include <array>

#include "base/text.h"
#include "checks/kubelet/keys.h"
#include "checks/kubelet/outage.h"
#include "checks/kubelet/ready.h"
#include "checks/kubelet/reasons.h"
#include "checks/network/reasons.h"
#include "checks/resources/reasons.h"

namespace watchdog::kubelet {
namespace {

bool explains_not_ready(const NodeView& node, const Report& report) {
  constexpr std::array always{reasons::NetworkNotReady, reasons::KubeletDown, reasons::KubeletCrashLooping};
  constexpr std::array if_critical{reasons::KubeletUnresponsive,
                                   reasons::KubeletDisconnected,
                                   reasons::KubeletCertificateExpired,
                                   reasons::PlegStalled,
                                   reasons::DaemonStarved,
                                   reasons::DiskFull,
                                   reasons::PidsLow,
                                   reasons::FdsLow};
  const auto explains = [&](const Finding& finding) {
    return serves_kubelet(node, finding.runtime) &&
           (std::ranges::count(always, finding.reason) > 0 ||
            (finding.severity == Severity::critical && std::ranges::count(if_critical, finding.reason) > 0));
  };
  // The kubelet is starting, or the network is about to get a finding of its own.
  const auto is_unsure = [](const CheckStatus& status) {
    return (status.check == checks::kubelet || status.check == checks::network) && !status.idle &&
           status.verdict == Verdict::unknown;
  };
  return std::ranges::any_of(report.findings, explains) || std::ranges::any_of(report.checks, is_unsure);
}

// The Ready condition, if it is not True and nothing else says why.
const NodeCondition* find_unexplained(const Context& context, const Report& report) {
  const NodeView& node = context.node;
  const NodeCondition* ready = node.kubelet && node.api.node ? node.api.node->find("Ready") : nullptr;
  if (ready == nullptr || ready->status == "True" || node.shutting_down) return nullptr;
  // A Lease that is not renewed is the kubelet's fault, with a finding of its own, or else the cluster's.
  const bool heard = node.api.lease_renewed.value_or(ready->status == "False");
  return heard && find_runtime_trouble(context).empty() && !explains_not_ready(node, report) ? ready
                                                                                             : nullptr;
}

class ReadyCheck : public Check {
 public:
  CheckInfo info() const override { return checks::kubelet; }

  void advance(Context& context) override {
    context.node.api.wanted = true;
    if (find_unexplained(context, context.previous) == nullptr) return unexplained_since_.reset();
    unexplained_since_ = unexplained_since_.value_or(context.now);
  }

  void report(const Context& context, Report& report) const override {
    add_not_ready(context, report);
    add_flapping(context, report);
  }

  bool settled(const Context& context) const override {
    if (!context.node.kubelet) return context.node.discovered;
    return context.node.api.attempted && context.has_settled(checks::network);
  }

 private:
  void add_not_ready(const Context& context, Report& report) const {
    const NodeCondition* ready = find_unexplained(context, report);
    if (ready == nullptr) return;
    // A fault that has ended leaves the node NotReady for a while, so the condition's age alone is not
    // enough.
    const Duration after = context.policy.duration(not_ready_after_key);
    const Duration watched = context.now - unexplained_since_.value_or(context.now);
    const Duration age = std::max(watched, context.wall - ready->since);
    if (age < after || watched < context.confirmation(after)) return;
    Finding finding = make_finding(
        reasons::NodeNotReady, "ready",
        cat("the node's Ready condition is ", ready->status, " since ", format_utc(ready->since)),
        "read the kubelet's log, and the events in `kubectl describe node`");
    finding.cause = cat(ready->reason, ready->reason.empty() ? "" : ": ", ready->message);
    finding.since = context.now - watched;
    report.findings.push_back(std::move(finding));
  }

  static void add_flapping(const Context& context, Report& report) {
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

  std::optional<Time> unexplained_since_;
};

}  // namespace

std::unique_ptr<Check> make_ready_check() {
  return std::make_unique<ReadyCheck>();
}

}  // namespace watchdog::kubelet
