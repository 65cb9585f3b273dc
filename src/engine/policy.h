#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/actions.h"
#include "engine/key.h"
#include "engine/reasons.h"

namespace watchdog {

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
