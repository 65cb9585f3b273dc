#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "core/policy.h"

namespace watchdog {

struct PolicySource {
  std::string file;              // From --policy; empty to search the usual places.
  bool refuse_writable = false;  // Refuse a file that anyone but root can change.
};

struct LoadedPolicy {
  Policy policy;
  std::vector<std::string> files;  // In the order applied.
};

// A bad policy is ErrorKind::invalid, with one "FILE:LINE: cause" line for each mistake.
Result<LoadedPolicy> load_policy(const PolicySource& source);

// The same for the text of one file.
Result<Policy> parse_policy(std::string_view text, const std::string& file_name);

}  // namespace watchdog
