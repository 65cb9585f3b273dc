#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

namespace watchdog {

inline void append_text(std::string& text, std::string_view part) {
  text += part;
}
inline void append_text(std::string& text, char part) {
  text += part;
}
inline void append_text(std::string& text, Duration part) {
  text += format_duration(part);
}
template <std::integral Number>
void append_text(std::string& text, Number part) {
  text += std::to_string(part);
}

// Joins strings, integers and durations: cat("pid ", 42, " has waited ", 5s).
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);
bool contains(std::string_view text, std::string_view part);
bool matches_glob(std::string_view pattern, std::string_view text);  // `*` and `?`
std::string_view base_name(std::string_view path);
// What follows the first `marker`; empty if there is none.
std::string_view text_after(std::string_view text, std::string_view marker);

// The views point into `text`. Empty pieces are dropped.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = " \t\n");
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// The whole text must be the number.
std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10);
std::string format_decimal(double value, int decimals);
std::string format_bytes(std::int64_t bytes);                        // "512 B", "1.5 MiB"
std::string count_of(std::size_t count, std::string_view singular);  // "1 pod", "3 pods"

// Escapes control characters, bidirectional overrides and invalid UTF-8, so that a name taken from a
// container stays text on a terminal or in a log.
std::string printable(std::string_view text);

// Cuts to at most `limit` bytes, between characters, and marks the cut with "...".
std::string shorten(std::string_view text, std::size_t limit);

}  // namespace watchdog
