#pragma once

#include <cstdint>

namespace watchdog {

// A pid alone may be reused; with its start time it names one process for good.
struct ProcessId {
  int pid = 0;
  std::uint64_t start_ticks = 0;

  bool operator==(const ProcessId&) const = default;
};

}  // namespace watchdog
