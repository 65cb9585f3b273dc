#pragma once

#include <string_view>

namespace watchdog {

// /var/run is a link to /run, and daemons spell it either way.
inline std::string_view without_var(std::string_view path) {
  return path.starts_with("/var/run/") ? path.substr(4) : path;
}

}  // namespace watchdog
