#include "base/path.h"

#include "base/text.h"

namespace watchdog {

std::string_view without_var(std::string_view path) {
  return path.starts_with("/var/run/") ? path.substr(4) : path;
}

std::string_view without_unix_scheme(std::string_view address) {
  constexpr std::string_view scheme = "unix://";
  return equal_ignoring_case(address.substr(0, scheme.size()), scheme) ? address.substr(scheme.size())
                                                                       : address;
}

std::string normal_path(std::string_view address) {
  std::string_view path = without_unix_scheme(address);
  while (path.starts_with("//")) path.remove_prefix(1);
  return std::string(without_var(path));
}

std::string folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "" : std::string(path.substr(0, slash));
}

bool is_within(std::string_view path, std::string_view folder) {
  if (folder.empty() || !path.starts_with(folder)) return false;
  return folder == "/" || path.size() == folder.size() || path[folder.size()] == '/';
}

}  // namespace watchdog
