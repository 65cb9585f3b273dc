#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"
#include "base/time.h"

namespace watchdog::metrics {

struct Cost {
  Duration cpu{};  // Workers that have ended count too.
  std::int64_t memory_bytes = 0;
  std::size_t processes = 0;
  std::size_t open_fds = 0;
};

// The supervisor and its workers together.
Result<Cost> measure_cost(int supervisor);

std::string render_cost(const Cost& cost);

}  // namespace watchdog::metrics
