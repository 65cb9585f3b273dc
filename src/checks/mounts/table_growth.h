#pragma once

#include <deque>
#include <vector>

#include "checks/mounts/jobs.h"
#include "engine/check.h"

namespace watchdog::mounts {

TableLimits table_limits(const Policy& policy);

// MountTableGrowing: a table that is too long, stacks mounts on one path, or keeps gaining mounts.
class TableGrowth {
 public:
  std::vector<Finding> diagnose(const Survey& survey, const Context& context);

 private:
  struct Sample {
    Time time;
    std::size_t unrelated = 0;
  };

  std::size_t record_growth(std::size_t unrelated, const Context& context);

  std::deque<Sample> lows_;  // Rising, so the first is the lowest within the window.
};

}  // namespace watchdog::mounts
