#include <algorithm>

#include "base/text.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/list/restart.h"
#include "checks/network/reasons.h"
#include "checks/network/requests.h"
#include "checks/registry.h"
#include "engine/probe.h"

namespace watchdog::network {
namespace {

constexpr Key after_key =
    duration_key("Rule NetworkNotReady", "AfterSec", 60s, "How long NetworkReady must have been false.", 1s);

// Without a kubelet nobody needs a pod network: Docker's containerd has none, and says so.
const Runtime* find_runtime(const NodeView& node) {
  const Runtime* runtime = kubelet_runtime(node);
  return runtime == nullptr || runtime->endpoint.cri == CriApi::none ? nullptr : runtime;
}

// As after `kubeadm reset`, or while an operator changes the network plugin.
bool is_kubelet_stopped(const Context& context) {
  return std::ranges::any_of(context.previous.findings, [](const Finding& finding) {
    return finding.reason == reasons::KubeletDown && finding.severity == Severity::warning;
  });
}

struct Outage {
  Time since;
  bool lasted = false;
  std::string problem;
  Probe<NetworkProbe> state;
  Probe<UnitProbe> unit{"network"};
  Streak unloaded;  // The runtime may simply not have got to a file that one probe finds.

  bool is_raised() const { return lasted && (state.reply() || state.error()); }
};

class NetworkCheck : public Check {
 public:
  CheckInfo info() const override { return checks::network; }

  void advance(Context& context) override {
    const Runtime* runtime = find_runtime(context.node);
    if (runtime == nullptr || runtime->health == Health::stopped) return outage_.reset();
    if (runtime->health != Health::answering || !runtime->network_problem) return;
    if (runtime->network_problem->empty()) {
      was_ready_ = true;
      return outage_.reset();
    }
    if (!outage_) outage_.emplace().since = context.now;
    Outage& outage = *outage_;
    outage.problem = *runtime->network_problem;
    outage.lasted = context.now - outage.since >= context.confirmation(context.policy.duration(after_key));
    const CheckPolicy settings = context.settings(checks::network);
    if (outage.state.due(context, settings.period)) probe(context, *runtime, outage, settings.timeout);
  }

  void report(const Context& context, Report& report) const override {
    const Runtime* runtime = find_runtime(context.node);
    if (runtime == nullptr) return;
    CheckStatus status{.check = checks::network, .idle = runtime->health == Health::stopped};
    if (runtime->health != Health::answering) {
      status.detail = cat(runtime->name, status.idle ? " is stopped" : " does not answer");
    } else if (outage_ && !outage_->is_raised()) {
      // Not healthy, or an incident from before our own restart would end as recovered.
      status.detail = outage_->problem;
    } else {
      status.verdict = Verdict::healthy;
    }
    report.checks.push_back(std::move(status));
    if (outage_ && outage_->is_raised()) report.findings.push_back(describe(context, *runtime, *outage_));
  }

  bool settled(const Context& context) const override {
    return context.has_settled(checks::list) &&
           (!outage_ || (!outage_->state.running() && !outage_->unit.running()));
  }

 private:
  void probe(Context& context, const Runtime& runtime, Outage& outage, Duration timeout) {
    NetworkProbe request{runtime.endpoint};
    for (const Sandbox& sandbox : runtime.inventory.sandboxes) {
      if (sandbox.ready && !was_ready_) request.sandboxes.push_back(sandbox.id);
    }
    outage.state.start(
        context, request, timeout,
        [this, &outage, unit = runtime.unit](Context& later, const Result<NetworkState>& state) {
          was_ready_ = was_ready_ || (state && state->was_ready);
          outage.unloaded.update(state && !state->unloaded_config.empty(), later.now);
          if (outage.unloaded.count > 0 && !unit.empty() && !outage.unit.running())
            outage.unit.start(later, {unit}, 3s);
        });
  }

  Finding describe(const Context& context, const Runtime& runtime, const Outage& outage) const {
    Finding finding =
        make_finding(reasons::NetworkNotReady, "network/" + runtime.name,
                     cat(runtime.name, " says that the pod network is not ready", was_ready_ ? "" : " yet",
                         ": ", outage.problem),
                     "see whether the network plugin's pod runs on this node, and read its log");
    finding.runtime = runtime.name;
    finding.unit = runtime.unit;
    finding.since = outage.since;
    const bool is_fault = was_ready_ && !is_kubelet_stopped(context);
    if (!is_fault) finding.severity = Severity::warning;
    const NetworkState state = outage.state.reply().value_or(NetworkState{});
    finding.cause = state.config_problem;
    if (outage.unloaded.count == 0) return finding;

    finding.path = state.unloaded_config;
    finding.cause = cat(state.unloaded_config, " is valid, but ", runtime.name, " has not loaded it");
    finding.remedy = "restart " + (runtime.unit.empty() ? runtime.name : runtime.unit);
    if (const std::optional<UnitState>& unit = outage.unit.reply(); unit && is_fault) {
      ProposedAction restart = propose_runtime_restart(context, runtime, *unit);
      restart.once = true;
      // While the list leaves out Status, the network may have become ready unseen.
      restart.due = restart.due && runtime.network_problem &&
                    outage.unloaded.count >= context.settings(checks::network).failure_threshold;
      finding.proposals.push_back(std::move(restart));
    }
    return finding;
  }

  std::optional<Outage> outage_;  // It outlasts a restart of the runtime, and ends when the network is ready.
  bool was_ready_ = false;
};

class ReadyMarker : public Reporter {
 public:
  void advance(Context& context, const Overview&) override {
    if (mark_.reply()) return;
    const Runtime* runtime = find_runtime(context.node);
    if (runtime != nullptr && runtime->network_problem == "" && mark_.due(context, 10min))
      mark_.start(context, {}, 10s);
  }

 private:
  Probe<MarkNetworkReady> mark_;
};

}  // namespace
}  // namespace watchdog::network

void watchdog::add_network_module(Modules& modules) {
  modules.checks.push_back(std::make_unique<network::NetworkCheck>());
  modules.reporters.push_back(std::make_unique<network::ReadyMarker>());
  modules.add({network::after_key});
  modules.add(reasons::of_network);
}
