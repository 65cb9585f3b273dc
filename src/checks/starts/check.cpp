#include <algorithm>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "checks/registry.h"
#include "checks/starts/keys.h"
#include "checks/starts/monitor.h"
#include "checks/starts/reasons.h"

namespace watchdog::starts {
namespace {

bool runs_pods(const NodeView& node, const Runtime& runtime) {
  return node.kubelet && &runtime == kubelet_runtime(node) && runtime.endpoint.kind != RuntimeKind::docker &&
         runtime.endpoint.cri != CriApi::none;
}

class StartsCheck : public Check {
 public:
  CheckInfo info() const override { return checks::starts; }

  void advance(Context& context) override {
    NodeView& node = context.node;
    node.api.wanted = true;
    node.starting.clear();
    std::erase_if(monitors_,
                  [&node](const auto& entry) { return !applies(node, node.find_runtime(entry.first)); });
    bool has_findings = false;
    for (const Runtime& runtime : node.runtimes) {
      if (!applies(node, &runtime)) continue;
      std::unique_ptr<Monitor>& monitor = monitors_[runtime.name];
      if (!monitor)
        monitor = runs_pods(node, runtime) ? make_pod_monitor() : make_docker_monitor(runtime.name);
      monitor->advance(context, runtime);
      has_findings = has_findings || monitor->has_findings();
      for (const Start& start : monitor->starts()) {
        node.starting[start.id] = {start.stage, start.since, waits_for(start),
                                   start.error ? start.error->text : "", start.own_fault};
      }
    }
    // The findings of the other checks, among which we look for a cause, reach us a step after they settle.
    const auto has_settled = [&context](const CheckInfo& check) {
      return !contains(checks::starts.needs, check.name) || context.has_settled(check);
    };
    causes_settled_.update(has_findings && std::ranges::all_of(all_checks(), has_settled), context.now);
  }

  void report(const Context& context, Report& report) const override {
    for (const auto& [name, monitor] : monitors_) {
      const Runtime* runtime = context.node.find_runtime(name);
      if (runtime != nullptr && !kubelet_is_down(context.node, *runtime)) {
        monitor->report(context, *runtime, report);
      } else if (monitor->has_findings()) {
        report.checks.push_back(
            {.check = checks::starts, .runtime = name, .detail = "the kubelet is not running"});
      }
    }
  }

  void withdraw(NodeView& node) const override { node.starting.clear(); }

  bool settled(const Context& context) const override {
    return context.has_settled(checks::list) && std::ranges::all_of(monitors_, [&](const auto& entry) {
             const Runtime* runtime = context.node.find_runtime(entry.first);
             return runtime == nullptr || kubelet_is_down(context.node, *runtime) ||
                    (entry.second->settled(*runtime) &&
                     (!entry.second->has_findings() || causes_settled_.count > 1));
           });
  }

 private:
  static bool applies(const NodeView& node, const Runtime* runtime) {
    return runtime != nullptr && runtime->health != Health::stopped &&
           (runtime->endpoint.kind == RuntimeKind::docker || runs_pods(node, *runtime));
  }

  static bool kubelet_is_down(const NodeView& node, const Runtime& runtime) {
    return node.kubelet && node.kubelet->process.pid == 0 && runs_pods(node, runtime);
  }

  std::map<std::string, std::unique_ptr<Monitor>> monitors_;  // By runtime.
  Streak causes_settled_;
};

}  // namespace
}  // namespace watchdog::starts

void watchdog::add_starts_module(Modules& modules) {
  modules.checks.push_back(std::make_unique<starts::StartsCheck>());
  modules.add({starts::failing_after_key, starts::stuck_after_key});
  modules.add(reasons::of_starts);
}
