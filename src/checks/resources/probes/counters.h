#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The small formats that /proc and cgroups share. What is missing or makes no sense reads as nothing.
namespace watchdog::resources {

std::string read_or_empty(const std::string& path);
std::optional<std::int64_t> read_number(const std::string& path);

// The number at this position among the words.
std::optional<std::int64_t> number_at(std::string_view text, std::size_t position);
// The number after `key` at the start of a line, as in "inactive_file 4096" or "MemTotal:  8 kB".
std::optional<std::int64_t> number_after(std::string_view text, std::string_view key);

// The "some" line of a PSI file.
struct Pressure {
  std::int64_t recent_percent = 0;  // avg10
  std::int64_t total_microseconds = 0;
};
std::optional<Pressure> parse_pressure(std::string_view text);

// The node's limit on processes and threads, and the sysctl that sets it.
std::pair<std::int64_t, std::string> read_pid_limit();

}  // namespace watchdog::resources
