#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "base/time.h"

namespace watchdog {

// Says how a value is written, and which fields of Setting hold it.
enum class KeyKind {
  flag,      // number: 0 or 1
  count,     // number
  percent,   // number: 0 to 100, written with or without %
  bytes,     // number, written with K, M, G as powers of 1024
  duration,  // number: microseconds, or `forever` for "infinity"
  budget,    // number and window, written "3/1h"
  choice,    // text: one of Key::choices
  text,      // text
  path,      // text: absolute, or empty
  words,     // words, split at spaces and commas
  command,   // words, split with systemd's quoting; never given to a shell
  steps,     // words: each one a valid Step in its usual spelling
};

// One key of the policy file. Parsing, `policy show` and the reference page all work from these.
struct Key {
  std::string_view section;  // "Watchdog", "Check tasks", "Rule CniHung"; or "Exec" for every [Exec NAME].
  std::string_view name;
  KeyKind kind = KeyKind::text;
  std::int64_t number = 0;  // The default, for kinds held in a number.
  std::string_view text{};  // The default, for kinds held in text or words.
  Duration window{};        // The default window of a budget.
  std::int64_t min = 0;
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
  std::string_view choices{};  // Separated by spaces.
  std::string_view help{};
};

// A time span that must be at least `min`. It may be "infinity".
constexpr Key duration_key(std::string_view section, std::string_view name, Duration fallback,
                           std::string_view help, Duration min = 0s) {
  return {.section = section,
          .name = name,
          .kind = KeyKind::duration,
          .number = fallback.count(),
          .min = min.count(),
          .help = help};
}

constexpr Key number_key(std::string_view section, std::string_view name, KeyKind kind, std::int64_t fallback,
                         std::string_view help, std::int64_t min = 0) {
  return {.section = section, .name = name, .kind = kind, .number = fallback, .min = min, .help = help};
}

constexpr Key text_key(std::string_view section, std::string_view name, KeyKind kind,
                       std::string_view fallback, std::string_view help, std::string_view choices = {}) {
  return {.section = section, .name = name, .kind = kind, .text = fallback, .choices = choices, .help = help};
}

}  // namespace watchdog
