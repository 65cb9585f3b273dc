#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace watchdog::exec {

struct BadVersion {
  std::string component;
  std::string version;  // A glob.
  std::string source;
  std::string problem;
  bool ignore = false;  // It takes back what earlier lines said about this version.
};

struct BadVersionList {
  std::vector<BadVersion> entries;
  std::vector<std::string> mistakes;  // "FILE:LINE: cause"

  // Adds the lines of one file. A line with a mistake is left out, and the rest still count.
  void add_file(std::string_view text, std::string_view file_name);
  // The entry that condemns this version, if one does.
  const BadVersion* find(std::string_view component, std::string_view version) const;
};

}  // namespace watchdog::exec
