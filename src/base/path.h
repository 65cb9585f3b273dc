#pragma once

#include <string>
#include <string_view>

namespace watchdog {

// /var/run is a link to /run, and daemons spell it either way.
std::string_view without_var(std::string_view path);
// "unix:///run/a.sock" gives "/run/a.sock". Any other text stays as it is.
std::string_view without_unix_scheme(std::string_view address);
// Both of the above, so that two spellings of one socket or folder compare equal.
std::string normal_path(std::string_view address);

// Up to the last slash; empty if there is none.
std::string folder_of(std::string_view path);
// The folder itself counts. Nothing is within an empty path.
bool is_within(std::string_view path, std::string_view folder);

}  // namespace watchdog
