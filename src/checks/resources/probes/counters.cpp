#include "checks/resources/probes/counters.h"

#include <algorithm>

#include "base/text.h"
#include "host/file.h"

namespace watchdog::resources {
namespace {

// The kernel's counters are never negative, and a limit this large means that there is none.
std::optional<std::int64_t> parse_counter(std::string_view word) {
  const auto number = parse_integer(word);
  return number && *number >= 0 && *number < std::int64_t{1} << 60 ? number : std::nullopt;
}

std::optional<std::int64_t> whole_part_after(std::string_view text, std::string_view key) {
  const std::size_t at = text.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + key.size());
  return parse_counter(text.substr(0, text.find_first_not_of("0123456789")));
}

}  // namespace

std::string read_or_empty(const std::string& path) {
  Result<std::string> text = read_file(path);
  return text ? std::move(*text) : "";
}

std::optional<std::int64_t> read_number(const std::string& path) {
  return parse_counter(trim(read_or_empty(path)));
}

std::optional<std::int64_t> number_at(std::string_view text, std::size_t position) {
  const auto words = split(text);
  return position < words.size() ? parse_counter(words[position]) : std::nullopt;
}

std::optional<std::int64_t> number_after(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, "\n")) {
    if (line.starts_with(key) && line.find_first_of(" \t", key.size()) == key.size()) {
      return number_at(line.substr(key.size()), 0);
    }
  }
  return std::nullopt;
}

std::optional<Pressure> parse_pressure(std::string_view text) {
  const auto recent = whole_part_after(text, "some avg10=");
  const auto total = whole_part_after(text, "total=");
  if (!recent || !total) return std::nullopt;
  return Pressure{*recent, *total};
}

std::pair<std::int64_t, std::string> read_pid_limit() {
  const auto limit = [](const std::string& name) {
    return std::pair{read_number("/proc/sys/kernel/" + name).value_or(0), "kernel." + name};
  };
  return std::min(limit("pid_max"), limit("threads-max"));
}

}  // namespace watchdog::resources
