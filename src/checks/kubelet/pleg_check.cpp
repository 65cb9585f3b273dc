#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/kubelet/keys.h"
#include "checks/kubelet/pleg.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/mounts/reasons.h"
#include "checks/pods/causes.h"
#include "checks/resources/reasons.h"
#include "checks/tasks/reasons.h"
#include "engine/probe.h"

namespace watchdog::kubelet {
namespace {

using namespace pods;

// Each refusal costs the API server an access review.
constexpr Duration retry_after_refusal = 15min;
constexpr Duration kubelet_threshold = 3min;

struct Stall {
  Time since;
  std::string source;
};

// An outage that we see need not be one for the kubelet.
const Finding* find_blocking_outage(const Context& context, const Runtime* runtime) {
  // A crash loop stays a finding for minutes after it has ended.
  const bool answering = runtime != nullptr && runtime->health == Health::answering;
  if (answering) {
    return find_critical(context,
                         {reasons::RuntimeUnresponsive, reasons::CriUnavailable, reasons::ListTooLarge});
  }
  // A daemon that has only lost its socket goes on serving the connection that the kubelet has.
  const Finding* outage = find_runtime_outage(context);
  const bool lives = runtime != nullptr && runtime->health == Health::failing && runtime->process.pid != 0;
  return outage != nullptr && outage->reason == reasons::RuntimeDown && lives ? nullptr : outage;
}

class PlegCheck : public Check {
 public:
  CheckInfo info() const override { return checks::kubelet; }

  void advance(Context& context) override {
    context.node.api.wanted = true;
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    const Runtime* runtime = kubelet_runtime(context.node);
    stall_.reset();
    if (!kubelet || kubelet->process.pid == 0 || (runtime != nullptr && runtime->health == Health::stopped)) {
      measured_.reset();
      outage_since_.reset();
      return;
    }
    if (std::exchange(kubelet_, kubelet->process) != kubelet->process) measured_.reset();
    track_outage(context, runtime);
    measure(context, *kubelet);
    stall_ = find_stall(context);
    others_settled_.update(stall_ && context.has_settled(checks::list) && context.has_settled(checks::tasks),
                           context.now);
  }

  void report(const Context& context, Report& report) const override {
    if (!stall_) return;
    const Duration stalled = std::chrono::floor<std::chrono::seconds>(context.now - stall_->since);
    Finding finding =
        make_finding(reasons::PlegStalled, "pleg",
                     cat("the kubelet's PLEG has not relisted for ", stalled, "; at ", kubelet_threshold,
                         " the kubelet reports \"PLEG is not healthy\" and the node is NotReady"),
                     "search the kubelet's log for \"GenericPLEG\" to see which call to the runtime hangs");
    finding.since = stall_->since;
    finding.evidence = {stall_->source};
    const Finding* cause = find_runtime_outage(context);
    if (cause == nullptr) {
      cause =
          find_critical(context, {reasons::OciRuntimeHung, reasons::ShimUnresponsive, reasons::DaemonStarved,
                                  reasons::CniHung, reasons::MountHung, reasons::DiskFull, reasons::PidsLow});
    }
    if (cause != nullptr) {
      attach(*cause, finding);
      finding.pod = cause->pod;
    } else {
      finding.cause = "unknown: no other check has found a fault that would block a relist";
    }
    report.findings.push_back(std::move(finding));
  }

  bool settled(const Context& context) const override {
    if (!context.node.discovered) return false;
    // The other checks' findings reach us one step after they have settled.
    return !context.node.kubelet ||
           (context.node.api.attempted && !relist_.running() && (!stall_ || others_settled_.count > 1));
  }

 private:
  // A relist starts with the same list that we ask for, so it cannot have finished since ours last did.
  void track_outage(const Context& context, const Runtime* runtime) {
    const Finding* outage = find_blocking_outage(context, runtime);
    if (outage == nullptr && (runtime == nullptr || runtime->health == Health::answering)) {
      // What was measured during the outage says nothing of the present.
      if (outage_since_) measured_.reset();
      outage_since_.reset();
    } else if (outage != nullptr && !outage_since_) {
      outage_since_ = outage->since.value_or(context.now);
    }
  }

  void measure(Context& context, const Kubelet& kubelet) {
    const std::optional<ApiTarget>& target = context.node.api.target;
    if (!target) measured_.reset();
    if (context.policy_changed) relist_.hurry();
    if (!target || !relist_.due(context, period_)) return;
    const CheckPolicy settings = context.settings(checks::kubelet);
    const auto on_reply = [this, settings](Context& later, const Result<Duration>& age) {
      const Duration after = later.policy.duration(pleg_after_key);
      measured_ = age ? std::optional(*age) : std::nullopt;
      measured_at_ = later.now;
      // The page is costly for the kubelet, so it is read only when a stall could be old enough.
      period_ = age ? std::max(after - *age, settings.period) : after;
      if (age.failed_with(ErrorKind::denied) || age.failed_with(ErrorKind::unimplemented)) {
        period_ = retry_after_refusal;
        later.log(LogLevel::debug, "PLEG's state is inferred: " + age.error().message);
      }
    };
    relist_.start(context, {*target, kubelet.settings.port, kubelet.settings.cert_dir}, settings.timeout,
                  on_reply);
  }

  std::optional<Stall> find_stall(const Context& context) {
    const Duration after = context.policy.duration(pleg_after_key);
    if (measured_ && *measured_ >= after) {
      return Stall{measured_at_ - *measured_,
                   "read from the kubelet's metric kubelet_pleg_last_seen_seconds"};
    }
    if (outage_since_ && context.now - *outage_since_ >= after) {
      return Stall{*outage_since_, "inferred: the kubelet's runtime has served no list in that time"};
    }
    const NodeCondition* complaint = measured_ ? nullptr : find_complaint(context);
    if (complaint == nullptr) {
      complaint_seen_.reset();
      return std::nullopt;
    }
    complaint_seen_ = complaint_seen_.value_or(context.now);
    return Stall{*complaint_seen_ - kubelet_threshold,
                 "the node's Ready condition says: " + complaint->message};
  }

  const NodeCondition* find_complaint(const Context& context) const {
    const std::optional<ApiNode>& node = context.node.api.node;
    if (!node) return nullptr;
    const NodeCondition* ready = node->find("Ready");
    const bool blames_pleg =
        ready != nullptr && ready->status != "True" && contains(ready->message, "pleg was last seen active");
    return blames_pleg ? ready : nullptr;
  }

  ProcessId kubelet_;
  Probe<RelistProbe> relist_;
  Duration period_{};
  std::optional<Duration> measured_;
  Time measured_at_{};
  std::optional<Time> outage_since_;
  std::optional<Time> complaint_seen_;
  std::optional<Stall> stall_;
  Streak others_settled_;
};

}  // namespace

std::unique_ptr<Check> make_pleg_check() {
  return std::make_unique<PlegCheck>();
}

}  // namespace watchdog::kubelet
