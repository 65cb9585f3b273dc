#include <algorithm>
#include <functional>
#include <utility>

#include "base/text.h"
#include "checks/kubelet/keys.h"
#include "checks/kubelet/lease.h"
#include "checks/kubelet/outage.h"
#include "checks/kubelet/reasons.h"
#include "checks/pods/causes.h"
#include "checks/pods/keys.h"
#include "checks/resources/reasons.h"
#include "engine/probe.h"

namespace watchdog::kubelet {
namespace {

using pods::Access;

// One failure may be chance. With a second, the API server is taken to have had an outage.
constexpr int failures_in_outage = 2;

// A kubelet that is starting, frozen or crashing renews no Lease either.
bool is_in_trouble(const Report& report) {
  const auto is_unsure = [](const CheckStatus& status) {
    return status.check == checks::kubelet && !status.idle &&
           (status.verdict == Verdict::unknown || status.streak > 0);
  };
  const auto is_outage = [](const Finding& finding) {
    return finding.reason.condition == Condition::kubelet && finding.severity == Severity::critical;
  };
  return std::ranges::any_of(report.checks, is_unsure) || std::ranges::any_of(report.findings, is_outage);
}

Duration stale_after(const Context& context, const Lease& lease) {
  return std::max(context.policy.duration(stale_after_key), lease.duration);
}

// Blames the kubelet for a stale Lease only while the API server takes, time after time, the same call from
// us. So no outage of the server or the network, however partial, can be mistaken for the kubelet's fault.
class LeaseCheck : public Check {
 public:
  CheckInfo info() const override { return checks::kubelet; }

  void advance(Context& context) override {
    NodeView& node = context.node;
    const std::optional<ApiTarget>& target = node.api.target;
    if (!target || !node.kubelet || node.kubelet->process.pid == 0) return withdraw(node);
    if (std::exchange(process_, node.kubelet->process) != node.kubelet->process) writes_.reset();
    if (!node.pods_current) {
      if (node.api.attempted) failures_ = failures_in_outage;
      writes_.reset();
      return withdraw(node);
    }
    // The control plane sets Ready to Unknown when the Lease is stale, and the watch tells us for free.
    const NodeCondition* ready = node.api.node ? node.api.node->find("Ready") : nullptr;
    const bool unheard = ready != nullptr && ready->status == "Unknown";
    if (std::exchange(unheard_, unheard) != unheard || context.policy_changed) lease_.hurry();
    if (is_in_trouble(context.previous)) troubled_at_ = context.now;
    if (unit_.running() || !lease_.due(context, period_)) return;
    LeaseProbe request{*target, process_.pid};
    bool too_early = false;
    if (const std::optional<Lease>& last = lease_.reply(); last && node.api.lease_renewed == false) {
      // A stored write makes the kubelet's next renewal conflict, and costs it two more calls. So there is
      // none while a slow kubelet may yet renew in time, or while another fault explains why it does not.
      too_early = context.now - renewed_at_ < stale_after(context, *last) || troubled_at_ == context.now;
      request.late = last->renewed;
      request.dry_run = too_early || pods::access_of(context.policy) != Access::write;
    }
    lease_.start(context, request, context.settings(checks::kubelet).timeout,
                 std::bind_front(&LeaseCheck::on_lease, this, too_early));
  }

  void withdraw(NodeView& node) const override { node.api.lease_renewed.reset(); }

  void report(const Context& context, Report& report) const override {
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    if (!kubelet || !context.node.pods_current) return;
    if (const std::optional<Error>& error = lease_.error(); error && error->kind == ErrorKind::denied) {
      report.gaps.push_back({"check-off", "a kubelet that is not heard cannot be found: " + error->message,
                             "let the credentials get and update this node's Lease in kube-node-lease"});
    }
    const std::optional<Lease>& lease = lease_.reply();
    if (!lease || !confirmed_at_ || writes_.count == 0 || context.node.api.lease_renewed != false) return;
    if (is_in_trouble(report) || !find_runtime_trouble(context).empty()) return;
    report.findings.push_back(describe(context, *kubelet, *lease, *confirmed_at_));
  }

  bool settled(const Context& context) const override {
    const NodeView& node = context.node;
    if (!node.kubelet) return node.discovered;
    return node.api.attempted && !lease_.running() && !unit_.running();
  }

 private:
  void on_lease(bool too_early, Context& context, const Result<Lease>& lease) {
    period_ = context.settings(checks::kubelet).period;
    if (!lease) {
      withdraw(context.node);
      return on_failure(context);
    }
    // The wall clock may have jumped either way, so a time that stays the same also ages by the boot clock.
    const std::optional<Lease>& previous = lease_.reply();
    const bool moved = previous && previous->renewed != lease->renewed;
    if (moved || !previous) renewed_at_ = context.now - std::max(context.wall - lease->renewed, Duration{});
    const Duration age = context.now - renewed_at_;
    const Duration threshold = stale_after(context, *lease);
    if (moved || !lease->is_late(age)) writes_.reset();
    const bool was_late = context.node.api.lease_renewed == false;
    context.node.api.lease_renewed = !lease->is_late(age);
    if (!lease->is_late(age)) {
      failures_ = 0;
      // The next read is when it could first be stale, in a step that a calm node makes anyway.
      period_ = std::max<Duration>(period_, ((threshold - age) / calm_tick + 1) * calm_tick);
      return;
    }
    if (!was_late) period_ = 1s;  // That was only a dry run.
    if (!lease->write_problem) return;
    if (!lease->write_problem->empty()) return on_failure(context);
    if (too_early) return writes_.reset();

    const Duration proof =
        context.policy.duration(failures_ >= failures_in_outage ? after_outage_key : confirm_key);
    if (writes_.count == 0) confirm(context, false);
    writes_.add(context.now);
    const Duration watched = context.now - std::max(writes_.since, troubled_at_);
    if (age < threshold || watched < context.confirmation(std::max(proof, lease->duration / 2)))
      return confirm(context, false);
    const std::string name = context.node.kubelet.value_or(Kubelet{}).unit;
    if (name.empty()) return confirm(context, true);
    unit_.start(context, {name}, 3s, [this, threshold](Context& later, const Result<UnitState>& unit) {
      // The Lease of a new process is as old as the last one left it.
      confirm(later, unit && phase_of(*unit) == UnitPhase::running && unit->since_start >= threshold);
    });
  }

  void confirm(const Context& context, bool holds) {
    confirmed_at_ = holds ? std::optional(confirmed_at_.value_or(context.now)) : std::nullopt;
  }

  void on_failure(const Context& context) {
    writes_.reset();
    // A server in trouble gets no more calls from us than one that is well.
    if (++failures_ >= failures_in_outage)
      period_ = std::max(period_, context.policy.duration(stale_after_key));
  }

  Finding describe(const Context& context, const Kubelet& kubelet, const Lease& lease,
                   Time confirmed_at) const {
    Finding finding =
        make_finding(reasons::KubeletDisconnected, "lease",
                     cat("the kubelet has not renewed its Lease for ",
                         Duration(std::chrono::floor<std::chrono::seconds>(context.now - renewed_at_)),
                         ", while the API server answers new connections"),
                     "restart " + (kubelet.unit.empty() ? "the kubelet" : kubelet.unit));
    finding.unit = kubelet.unit;
    finding.pid = kubelet.process.pid;
    finding.since = renewed_at_;
    finding.goal = Goal::lease_renewed;
    finding.evidence = {
        cat("the Lease was last renewed at ", format_utc(lease.renewed)),
        cat("the API server has accepted ", count_of(static_cast<std::size_t>(writes_.count), "update"),
            " of it from us in a row")};
    const std::optional<UnitState>& unit = unit_.reply();
    if (!unit) return finding;

    ProposedAction& restart = propose_repairs(context, kubelet, *unit, finding);
    restart.once = true;
    // It differs by node and by outage, and stays the same across our own restarts.
    const std::size_t random = std::hash<std::string>{}(cat(lease.node, format_utc(lease.renewed))) % 1000;
    const Duration delay = context.policy.duration(max_delay_key) / 1000 * static_cast<int>(random);
    restart.due = restart.due && context.now >= confirmed_at + delay && troubled_at_ < confirmed_at;
    if (std::string why = why_held(context, kubelet, lease); !why.empty()) restart.hold = std::move(why);
    finding.cause = restart.hold;
    return finding;
  }

  static std::string why_held(const Context& context, const Kubelet& kubelet, const Lease& lease) {
    if (const Finding* starved = pods::find_critical(context, {reasons::DaemonStarved}))
      return starved->message;
    if (lease.proxied)
      return "the kubelet uses HTTPS_PROXY and the watchdog does not, so the proxy may be down";
    const std::string own = context.policy.text(pods::kubeconfig_key);
    if (!own.empty() && own != kubelet.settings.kubeconfig)
      return "with Kubeconfig= set, it is not known whether the API server accepts the kubelet's credentials";
    const bool only_reads = pods::access_of(context.policy) != Access::write && !context.policy.observing();
    return only_reads ? "with Access=read, it is not known whether the API server can store a write" : "";
  }

  Probe<LeaseProbe> lease_;
  Probe<UnitProbe> unit_{"lease"};
  Duration period_{};
  ProcessId process_;
  bool unheard_ = false;
  Time renewed_at_{};
  Time troubled_at_{};
  int failures_ = 0;                  // Since the last renewal.
  Streak writes_;                     // Those that the server took while the Lease was late.
  std::optional<Time> confirmed_at_;  // Only of use during that streak.
};

}  // namespace

std::unique_ptr<Check> make_lease_check() {
  return std::make_unique<LeaseCheck>();
}

}  // namespace watchdog::kubelet
