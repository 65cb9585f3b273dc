#pragma once

#include <deque>
#include <map>

#include "checks/resources/holder_search.h"

namespace watchdog::resources {

// Follows the things that can run out: disk space, inodes, PIDs, file descriptors and inotify.
class LimitWatch {
 public:
  // Replaces all that this probe had reported before. A shortage that it has not confirmed within `max_age`
  // is dropped, and with it its hold.
  void observe(const Context& context, std::string_view probe, const std::vector<LimitUsage>& limits,
               Duration max_age);
  // Drops what has expired, and searches for the holders of what is low.
  void advance(Context& context);
  void report(const Context& context, Report& report) const;

  bool is_searching() const;
  bool is_low(const Reason& reason) const;
  // Adds the daemons that a restart would not help, and takes out those that it would.
  void update_shortages(const std::vector<DaemonUse>& daemons,
                        std::map<std::string, std::string>& shortages) const;

 private:
  enum class Level { ample, low, used_up };

  struct Tracked {
    std::string_view probe;
    LimitUsage usage;
    Level level = Level::ample;
    bool used_up_for_root = false;
    std::deque<std::pair<Time, std::int64_t>> trend;
    Time seen;
    Time expires;
    std::optional<HolderSearch> search;
  };

  static std::string describe(const Tracked& tracked);

  std::map<std::string, Tracked> tracked_;  // By subject.
};

}  // namespace watchdog::resources
