#pragma once

#include <deque>
#include <map>

#include "checks/resources/requests.h"
#include "engine/check.h"

namespace watchdog::resources {

// Follows the things that can run out: disk space, inodes, PIDs, file descriptors and inotify.
class LimitWatch {
 public:
  // Replaces all that this probe had reported before.
  void observe(const Context& context, std::string_view probe, const std::vector<LimitUsage>& limits);
  // Drops the shortages that this probe has not confirmed for so long, and with them their holds.
  void expire(const Context& context, std::string_view probe, Duration age);
  void report(const Context& context, Report& report) const;

  bool is_low(const Reason& reason) const;
  // Adds the daemons that a restart would not help, and takes out those that it would.
  void steer(const Usage& usage, std::map<std::string, std::string>& shortages) const;

 private:
  enum class Level { ample, low, used_up };

  struct Tracked {
    std::string_view probe;
    LimitUsage limit_usage;
    Level level = Level::ample;
    bool used_up_for_root = false;
    std::deque<std::pair<Time, std::int64_t>> trend;
    Time seen;
  };

  static Level level_of(const Tracked& tracked, const Policy& policy);
  static std::string describe(const Tracked& tracked);

  std::map<std::string, Tracked> tracked_;  // By subject.
};

}  // namespace watchdog::resources
