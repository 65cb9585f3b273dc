#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "engine/actions.h"
#include "engine/reasons.h"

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

struct Setting {
  std::int64_t number = 0;
  Duration window{};
  std::string text;
  std::vector<std::string> words;
  std::string origin;  // "FILE:LINE"; empty for a default.
};

struct Budget {
  std::int64_t count = 0;
  Duration window{};
};

struct CheckPolicy {
  bool enabled = true;
  Duration period{};
  Duration timeout{};
  int failure_threshold = 0;
};

struct Rule {
  bool observe = false;
  std::vector<Step> actions;
  bool allow_risky = false;
  Duration disruptive_after{};
  Budget budget;
  std::vector<Step> escalate;
  Duration escalate_after{};
};

// What the operator set. Every other key reads as its default.
struct Policy {
  // By section as it is usually spelt ("Check list", "Exec web"), then by key.
  std::map<std::string, std::map<std::string, Setting, std::less<>>, std::less<>> sections;

  // `instance` is the NAME of an [Exec NAME] or [Runtime NAME] section.
  Setting get(const Key& key, std::string_view instance = {}) const;
  bool is_set(const Key& key, std::string_view instance = {}) const;
  void set(const Key& key, Setting value, std::string_view instance = {});
  std::vector<std::string> instances(std::string_view section) const;

  std::int64_t number(const Key& key, std::string_view instance = {}) const;
  bool flag(const Key& key, std::string_view instance = {}) const;
  Duration duration(const Key& key, std::string_view instance = {}) const;
  std::string text(const Key& key, std::string_view instance = {}) const;
  std::vector<std::string> words(const Key& key, std::string_view instance = {}) const;

  bool observing() const;
  CheckPolicy check(const CheckInfo& check) const;
  Rule rule(const Reason& reason) const;
};

}  // namespace watchdog
