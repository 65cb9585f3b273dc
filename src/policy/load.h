#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "engine/policy.h"

namespace watchdog {

struct PolicySource {
  std::string file;              // From --policy; empty to search the usual places.
  bool refuse_writable = false;  // Refuse a file that anyone but root can change.
  std::string root{};            // Stands for / in the search.
};

struct LoadedPolicy {
  Policy policy;
  std::vector<std::string> files;       // In the order applied.
  std::vector<std::string> warnings{};  // What is valid, yet probably not what was meant.
};

// A bad policy is ErrorKind::invalid, with one "FILE:LINE: cause" line for each mistake. One that we may
// not read is ErrorKind::denied.
Result<LoadedPolicy> load_policy(const PolicySource& source);

// The same for the text of one file.
Result<Policy> parse_policy(std::string_view text, const std::string& file_name);

}  // namespace watchdog
