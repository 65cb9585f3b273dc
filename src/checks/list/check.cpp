#include <algorithm>

#include "base/text.h"
#include "checks/list/discovery.h"
#include "checks/list/keys.h"
#include "checks/list/list_watch.h"
#include "checks/list/reasons.h"
#include "checks/list/restart_gaps.h"
#include "checks/list/versions.h"
#include "engine/modules.h"

namespace watchdog {
namespace {

class ListCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::list; }

  void advance(Context& context) override {
    std::erase_if(watches_, [&context](const auto& entry) {
      return context.node.find_runtime(entry.first) == nullptr;
    });
    for (Runtime& runtime : context.node.runtimes) {
      std::shared_ptr<ListWatch>& watch = watches_[runtime.name];
      if (!watch) watch = std::make_shared<ListWatch>(runtime.name);
      watch->advance(context, runtime);
      if (watch->take_rediscovery_request()) discovery_.refresh();
    }
    discovery_.advance(context);
    gaps_.advance(context);
  }

  void report(const Context& context, Report& report) const override {
    if (!context.settings(checks::list).enabled) return;
    for (const Runtime& runtime : context.node.runtimes) {
      const auto watch = watches_.find(runtime.name);
      if (watch != watches_.end())
        report_runtime(context, runtime, watch->second->history(), discovery_.full_scan_at(), report);
    }
    gaps_.report(context, report);
    const auto& runtimes = context.node.runtimes;
    if (std::all_of(runtimes.begin(), runtimes.end(),
                    [](const Runtime& runtime) { return runtime.health == Health::stopped; })) {
      report.checks.push_back({.check = checks::list, .detail = why_no_runtime(context.node)});
    }
  }

  bool settled(const Context& context) const override {
    return discovery_.settled() && gaps_.settled() && watches_.size() == context.node.runtimes.size() &&
           std::all_of(watches_.begin(), watches_.end(),
                       [](const auto& entry) { return entry.second->settled(); });
  }

 private:
  std::string why_no_runtime(const NodeView& node) const {
    if (!discovery_.problem().empty()) return cat("cannot look for runtimes: ", discovery_.problem());
    if (!node.discovered) return "still looking for runtimes";
    return node.runtimes.empty()
               ? "no container runtime was found; name one in a [Runtime] section of the policy"
               : "no container runtime is running";
  }

  Discovery discovery_;
  RestartGaps gaps_;
  std::map<std::string, std::shared_ptr<ListWatch>> watches_;
};

}  // namespace

void add_list_module(Modules& modules) {
  modules.checks.push_back(std::make_unique<ListCheck>());
  modules.keys.insert(modules.keys.end(),
                      {keys::runtime_endpoint, keys::runtime_unit, keys::runtime_kind, keys::runtime_enabled,
                       keys::patience, keys::success_threshold, keys::slow_window, keys::crash_count,
                       keys::crash_window, keys::list_warning_size});
  modules.add(reasons::of_list);
  list::add_version_check(modules);
}

}  // namespace watchdog
