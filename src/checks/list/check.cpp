#include <algorithm>

#include "checks/kubelet/reasons.h"
#include "checks/last_words.h"
#include "checks/list/discovery.h"
#include "checks/list/keys.h"
#include "checks/list/list_watch.h"
#include "checks/list/reasons.h"
#include "checks/list/restart.h"
#include "checks/list/versions.h"
#include "checks/lock_waits.h"
#include "engine/modules.h"

namespace watchdog {
namespace list {
namespace {

// Reads the units of the runtimes and the kubelet now and then, also while all is well, and reports each
// daemon that could not be restarted if it froze.
class RestartGaps {
 public:
  void advance(Context& context) {
    for (const Runtime& runtime : context.node.runtimes) read(context, runtime.name, runtime);
    if (context.node.kubelet) read(context, "kubelet", *context.node.kubelet);
  }

  void report(const Context& context, Report& report) const {
    const auto add = [&](const std::string& name, const auto& daemon) {
      const auto unit = units_.find(name);
      if (unit == units_.end() || !unit->second.state) return;
      if (std::optional<Gap> gap = find_restart_gap(context, daemon, *unit->second.state))
        report.gaps.push_back(std::move(*gap));
    };
    for (const Runtime& runtime : context.node.runtimes) add(runtime.name, runtime);
    const std::optional<Kubelet>& kubelet = context.node.kubelet;
    if (kubelet && kubelet->process.pid != 0 && context.settings(checks::kubelet).enabled)
      add("kubelet", *kubelet);
  }

  bool settled() const {
    return std::ranges::none_of(units_, [](const auto& entry) { return entry.second.probe.running(); });
  }

 private:
  struct Unit {
    explicit Unit(const std::string& name) : probe(name) {}

    Probe<UnitProbe> probe;
    ProcessId daemon;  // The process that it was last read for.
    std::optional<Result<UnitState>> state;
  };

  void read(Context& context, const std::string& name, const auto& daemon) {
    Unit& unit = units_.try_emplace(name, name).first->second;
    if (std::exchange(unit.daemon, daemon.process) != daemon.process) {
      unit.state.reset();
      unit.probe.hurry();
    }
    if (daemon.unit.empty()) {
      unit.state = UnitState{};
    } else if (unit.probe.due(context, 1min)) {
      unit.probe.start(context, {daemon.unit}, 5s,
                       [&unit](Context&, const auto& state) { unit.state = state; });
    }
  }

  std::map<std::string, Unit> units_;  // By the daemon's name.
};

// Finds out why a daemon does not come up: from its last words, or from a lock that it waits for.
class FailureCauses {
 public:
  explicit FailureCauses(const std::string& runtime) : locks_(runtime) {}

  void advance(Context& context, const Runtime& runtime, const UnitState& unit) {
    starting_ = runtime.health == Health::starting;
    const bool troubled = starting_ || runtime.health == Health::failing;
    const bool looping = std::ranges::any_of(context.previous.findings, [&](const Finding& finding) {
      return finding.reason == reasons::RuntimeCrashLooping && finding.runtime == runtime.name;
    });
    crashed_ = troubled && phase_of(unit) == UnitPhase::crashed;
    // It is read before the loop is a finding, so that the incident opens with it.
    const bool restarting = troubled && (unit.restarts > 0 || unit.sub_state.starts_with("auto-restart"));
    last_words_.advance(context, runtime.unit, looping || crashed_ || restarting,
                        crashed_ ? forever : context.policy.duration(keys::crash_window));

    // Discovery knows a daemon only once it listens.
    pid_ = runtime.process.pid != 0 ? runtime.process.pid : unit.main.pid;
    const bool slow_start = starting_ && unit.since_start >= usual_start;
    const bool stuck = pid_ != 0 && (slow_start || runtime.health == Health::failing);
    locks_.advance(context, stuck ? std::set{pid_} : std::set<int>{});
  }

  void explain(const NodeView& node, const std::string& runtime, Report& report) const {
    const LockWait* wait = locks_.find(pid_);
    for (Finding& finding : report.findings) {
      const bool down = finding.reason == reasons::RuntimeDown;
      const bool looping = finding.reason == reasons::RuntimeCrashLooping;
      if (finding.runtime != runtime || !(down || looping || finding.reason == reasons::RuntimeUnresponsive))
        continue;
      if (looping || (down && crashed_)) last_words_.explain(finding);
      if (wait == nullptr) continue;
      // A daemon that has come up goes on answering while its plugin waits, so that must hold no restart.
      if (starting_ || (down && wait->waiter.pid == pid_)) {
        watchdog::explain(finding, *wait, node);
      } else {
        finding.evidence.push_back(describe(*wait, node));
      }
    }
    for (CheckStatus& status : report.checks) {
      if (wait != nullptr && status.check == checks::list && status.runtime == runtime)
        status.detail += cat("; ", describe(*wait, node));
    }
  }

  bool settled() const { return !last_words_.running() && !locks_.running(); }

 private:
  static constexpr Duration usual_start = 5s;

  LastWordsWatch last_words_;
  LockWatch locks_;
  int pid_ = 0;
  bool starting_ = false;
  bool crashed_ = false;
};

class ListCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::list; }

  void advance(Context& context) override {
    std::erase_if(watches_, [&context](const auto& entry) {
      return context.node.find_runtime(entry.first) == nullptr;
    });
    std::erase_if(causes_, [this](const auto& entry) { return !watches_.contains(entry.first); });
    for (Runtime& runtime : context.node.runtimes) {
      const auto watch = watches_.try_emplace(runtime.name, runtime.name, [this] { discovery_.refresh(); });
      watch.first->second.advance(context, runtime);
      static const UnitState no_unit;
      const std::optional<UnitState>& unit = watch.first->second.unit();
      causes_.try_emplace(runtime.name, runtime.name)
          .first->second.advance(context, runtime, unit ? *unit : no_unit);
    }
    discovery_.advance(context);
    gaps_.advance(context);
  }

  void report(const Context& context, Report& report) const override {
    for (const Runtime& runtime : context.node.runtimes) {
      if (!runtime.unit.empty()) report.units.push_back({runtime.unit, reasons::RuntimeUnresponsive});
    }
    if (const std::optional<Kubelet>& kubelet = context.node.kubelet; kubelet && !kubelet->unit.empty())
      report.units.push_back({kubelet->unit, reasons::KubeletUnresponsive});
    if (!context.settings(checks::list).enabled) return;
    for (const Runtime& runtime : context.node.runtimes) {
      const auto watch = watches_.find(runtime.name);
      if (watch == watches_.end()) continue;
      watch->second.report(context, runtime, discovery_.full_scan_at(), report);
      causes_.at(runtime.name).explain(context.node, runtime.name, report);
    }
    gaps_.report(context, report);
    const auto& runtimes = context.node.runtimes;
    if (std::ranges::all_of(runtimes,
                            [](const Runtime& runtime) { return runtime.health == Health::stopped; })) {
      report.checks.push_back({.check = checks::list, .detail = why_no_runtime(context.node)});
    }
  }

  bool settled(const Context& context) const override {
    return discovery_.settled() && gaps_.settled() && watches_.size() == context.node.runtimes.size() &&
           std::ranges::all_of(watches_, [](const auto& entry) { return entry.second.settled(); }) &&
           std::ranges::all_of(causes_, [](const auto& entry) { return entry.second.settled(); });
  }

 private:
  std::string why_no_runtime(const NodeView& node) const {
    if (discovery_.error()) return cat("cannot look for runtimes: ", discovery_.error()->message);
    if (!node.discovered) return "still looking for runtimes";
    return node.runtimes.empty()
               ? "no container runtime was found; name one in a [Runtime] section of the policy"
               : "no container runtime is running";
  }

  Discovery discovery_;
  RestartGaps gaps_;
  std::map<std::string, ListWatch> watches_;
  std::map<std::string, FailureCauses> causes_;  // It has the same keys.
};

}  // namespace
}  // namespace list

void add_list_module(Modules& modules) {
  modules.checks.push_back(std::make_unique<list::ListCheck>());
  modules.keys.insert(modules.keys.end(),
                      {keys::runtime_endpoint, keys::runtime_unit, keys::runtime_kind, keys::runtime_enabled,
                       keys::max_list_wait, keys::max_silence, keys::max_standstill, keys::success_threshold,
                       keys::slow_window, keys::crash_count, keys::crash_window, keys::list_warning_size});
  modules.add(reasons::of_list);
  list::add_version_check(modules);
}

}  // namespace watchdog
