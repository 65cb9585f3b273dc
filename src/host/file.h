#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// Any of these can block without end, so only workers and one-off commands call them.
namespace watchdog {

inline constexpr std::size_t mebibyte = std::size_t{1024} * 1024;
inline constexpr std::string_view state_folder = "/var/lib/runtime-watchdog";
inline constexpr std::string_view run_folder = "/run/runtime-watchdog";

Result<std::string> read_file(const std::string& path, std::size_t limit = mebibyte);
Result<std::string> read_link(const std::string& path);

struct FolderEntry {
  std::string name;
  std::uint64_t inode = 0;  // In /proc it changes when a pid is reused.
  bool is_folder = false;   // Only where the file system says so without a stat, as /proc and cgroups do.
};
Result<std::vector<FolderEntry>> list_entries(const std::string& path);
Result<std::vector<std::string>> list_folder(const std::string& path);  // Names, sorted.
bool exists(const std::string& path);

// Creates missing parents too.
Result<Done> make_folder(const std::string& path, unsigned mode);

enum class Durability { synced, cached };

// A reader sees the old content or the new; if it is synced, even after a power cut.
Result<Done> write_atomically(const std::string& path, std::string_view content, unsigned mode = 0600,
                              Durability durability = Durability::synced);

// Renames an unreadable file out of the way, keeps only the newest few such, and returns the new path.
Result<std::string> set_aside(const std::string& path);

}  // namespace watchdog
