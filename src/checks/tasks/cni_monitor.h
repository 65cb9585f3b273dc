#pragma once

#include <optional>
#include <vector>

#include "checks/tasks/shim_monitor.h"

namespace watchdog::tasks {

// Judges the calls of CNI plugins. The runtime kills a plugin when the kubelet's request times out, and the
// kubelet then tries again. Until then the call may succeed, so it is only a warning.
class CniMonitor {
 public:
  void advance(Context& context, const ShimMonitor& shims);
  void report(const Context& context, const ShimMonitor& shims, Report& report) const;

 private:
  Finding diagnose(const Context& context, const Runtime& runtime,
                   const std::vector<const CniCall*>& calls) const;
  bool may_kill(const Context& context, const Runtime& runtime, const CniCall& call, bool deleted) const;

  TimeoutHistory timeouts_;
  std::optional<Time> slow_del_at_;
};

}  // namespace watchdog::tasks
