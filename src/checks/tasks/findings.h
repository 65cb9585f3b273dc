#pragma once

#include <optional>

#include "checks/tasks/ghost_watch.h"
#include "checks/tasks/shim_sweep.h"
#include "checks/tasks/workload.h"

// From what the sweeps have seen to findings.
namespace watchdog::tasks {

// ShimUnresponsive and OciRuntimeHung: one for each culprit, or one for all if most are stuck.
void report_wedges(const Context& context, const ShimSweep& sweep, Report& report);
void report_frozen_and_leaked(const Context& context, const ShimSweep& sweep, Report& report);
void report_ghosts(const Context& context, const Runtime& runtime, const GhostWatch& ghosts,
                   const ShimSweep& sweep, Report& report);

// Tells the list check which shims would block a daemon's start.
void publish_stuck_shims(Context& context, const ShimSweep& sweep);

// The container that best stands for a shim: one that it was silent about, and not the sandbox.
Workload workload_of(const Runtime& runtime, const WatchedShim& watched);
Finding unresponsive_shim(const Context& context, const Runtime& runtime, const WatchedShim& watched);
Finding waiting_shim(const Context& context, const Runtime& runtime, const WatchedShim& watched);

}  // namespace watchdog::tasks
