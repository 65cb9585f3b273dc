#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checks/tasks/shim_sweep.h"
#include "checks/tasks/workload.h"

namespace watchdog::tasks {

// Judges the calls of CNI plugins. The runtime kills a plugin when the kubelet's request times out, and the
// kubelet then tries again. Until then the call may succeed, so it is only a warning.
class CniWatch {
 public:
  void advance(Context& context, const ShimSweep& sweep);
  void report(const Context& context, const ShimSweep& sweep, Report& report) const;

 private:
  Finding diagnose(const Context& context, const Runtime& runtime,
                   const std::vector<const CniCall*>& calls) const;
  bool may_kill(const Context& context, const Runtime& runtime, const CniCall& call, bool deleted) const;

  TimeoutHistory timeouts_;
  std::optional<Time> slow_del_at_;
};

}  // namespace watchdog::tasks
