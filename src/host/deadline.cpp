#include "host/deadline.h"

#include <ctime>

namespace watchdog {

Time boot_time_now() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return Time{std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec / 1000)};
}

WallTime wall_time_now() {
  return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
}

Duration monotonic_now() {
  return std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace watchdog
