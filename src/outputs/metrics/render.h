#pragma once

#include "engine/reporter.h"

namespace watchdog::metrics {

struct Moment {
  WallTime now;
  WallTime started;
  bool observing = false;
};

// All that the service knows, in Prometheus's text format. No label names a pod, a container or a path.
std::string render(const Overview& overview, const Moment& moment);

}  // namespace watchdog::metrics
