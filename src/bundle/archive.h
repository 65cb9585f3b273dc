#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"

namespace watchdog::bundle {

struct Part {
  std::string name;
  std::string text;
};

// A .tar.gz that unpacks into `folder`, readable by its owner only.
Result<std::string> pack(const std::string& folder, const std::vector<Part>& parts, WallTime time);

}  // namespace watchdog::bundle
