#pragma once

#include "bundle/archive.h"

namespace watchdog::bundle {

struct Collection {
  std::vector<Part> parts;
  std::vector<std::string> gaps;  // What could not be had, and why.
};

// Takes what it can get in bounded time, with or without a service or a valid policy, and repairs nothing.
Collection collect(const std::string& policy_file, WallTime now);

}  // namespace watchdog::bundle
