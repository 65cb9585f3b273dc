#pragma once

#include <chrono>
#include <string>

namespace watchdog {

using namespace std::chrono_literals;

using Duration = std::chrono::microseconds;

// Time since boot. It has no now(): decisions are handed the time.
struct BootClock {
  using duration = Duration;
};
using Time = std::chrono::time_point<BootClock, Duration>;

// Only for display, and for comparing with timestamps that others made. It can jump.
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;

// The policy's "infinity": longer than any uptime, yet safe to add to a Time.
inline constexpr Duration forever = 24h * 365 * 1000;

inline double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

std::string format_duration(Duration duration);  // "1.3ms", "8.2s", "4m12s", "3h5m", "2d4h"
std::string format_utc(WallTime time);           // "2026-01-31T12:00:00Z"

}  // namespace watchdog
