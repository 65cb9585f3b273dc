#include <algorithm>

#include "checks/kubelet/reasons.h"
#include "checks/list/discovery.h"
#include "checks/list/keys.h"
#include "checks/list/list_watch.h"
#include "checks/list/reasons.h"
#include "checks/list/restart.h"
#include "checks/list/versions.h"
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

class ListCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::list; }

  void advance(Context& context) override {
    std::erase_if(watches_, [&context](const auto& entry) {
      return context.node.find_runtime(entry.first) == nullptr;
    });
    for (Runtime& runtime : context.node.runtimes) {
      const auto watch = watches_.try_emplace(runtime.name, runtime.name, [this] { discovery_.refresh(); });
      watch.first->second.advance(context, runtime);
    }
    discovery_.advance(context);
    gaps_.advance(context);
  }

  void report(const Context& context, Report& report) const override {
    if (!context.settings(checks::list).enabled) return;
    for (const Runtime& runtime : context.node.runtimes) {
      const auto watch = watches_.find(runtime.name);
      if (watch != watches_.end()) watch->second.report(context, runtime, discovery_.full_scan_at(), report);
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
           std::ranges::all_of(watches_, [](const auto& entry) { return entry.second.settled(); });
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
};

}  // namespace
}  // namespace list

void add_list_module(Modules& modules) {
  modules.checks.push_back(std::make_unique<list::ListCheck>());
  modules.keys.insert(modules.keys.end(),
                      {keys::runtime_endpoint, keys::runtime_unit, keys::runtime_kind, keys::runtime_enabled,
                       keys::max_list_wait, keys::success_threshold, keys::slow_window, keys::crash_count,
                       keys::crash_window, keys::list_warning_size});
  modules.add(reasons::of_list);
  list::add_version_check(modules);
}

}  // namespace watchdog
