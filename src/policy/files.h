#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace watchdog {

struct PolicyFiles {
  std::vector<std::string> paths;    // In the order in which they apply.
  std::vector<std::string> folders;  // The drop-in folders that exist.
  std::vector<std::string> ignored;  // Files that lie among them, and are not read.
};

// The main file, then the drop-ins by name. /etc hides a file of the same name in /run, and that one in
// /usr/lib.
Result<PolicyFiles> find_policy_files(const std::string& root);

// Refuses all but a regular file of at most 1 MiB, without opening it. /dev/null reads as empty.
Result<std::string> read_policy_file(const std::string& path);

// Fails if anyone but root can change it, or any folder or link on the way to it.
Result<Done> require_root_only(const std::string& path);

}  // namespace watchdog
