#pragma once

#include <algorithm>

#include "base/time.h"

namespace watchdog {

Time boot_time_now();
WallTime wall_time_now();
// The clock of systemd and the journal, which unlike ours stands still during a suspend.
Duration monotonic_now();

class Deadline {
 public:
  explicit Deadline(Duration from_now)
      : end_(std::chrono::steady_clock::now() + std::min(from_now, longest)) {}

  Duration left() const {
    return std::max(Duration{},
                    std::chrono::duration_cast<Duration>(end_ - std::chrono::steady_clock::now()));
  }
  // For poll(): rounded up.
  int left_ms() const {
    return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left()).count());
  }
  bool passed() const { return left() == Duration{}; }
  Deadline at_most(Duration limit) const { return Deadline(std::min(limit, left())); }

 private:
  static constexpr Duration longest = 24h * 7;

  std::chrono::steady_clock::time_point end_;
};

}  // namespace watchdog
