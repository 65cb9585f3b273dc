#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/time.h"

// What each check declares in its own reasons.h. Policy validation, the reference pages, the journal catalog
// and the metrics are all made from these declarations.
namespace watchdog {

enum class Verdict { healthy, unhealthy, unknown };
enum class Severity { warning, critical };
enum class Condition { none, runtime, kubelet, pods, starts, reservation };

// A check's name, and the defaults of its [Check NAME] section.
struct CheckInfo {
  std::string_view name;
  Duration period{};
  Duration timeout{};
  int failure_threshold = 0;
  std::string_view needs{};  // The other checks whose observations it builds on.
  std::string_view summary;

  // Letter case does not matter.
  static std::optional<CheckInfo> named(std::string_view name);
  bool operator==(const CheckInfo& other) const { return name == other.name; }
  bool operator<(const CheckInfo& other) const { return name < other.name; }
};

struct Reason {
  std::string_view name;
  CheckInfo check;
  Severity severity = Severity::critical;  // The usual one; a finding may differ.
  std::string_view raised_when;
  Condition condition = Condition::none;
  std::string_view repairs{};          // Which of restart, kill, remove and unmount can apply.
  std::string_view default_actions{};  // As written after Actions=.

  // Letter case does not matter.
  static std::optional<Reason> named(std::string_view name);
  bool operator==(const Reason& other) const { return name == other.name; }
  bool operator<(const Reason& other) const { return name < other.name; }
};

std::span<const Reason> all_reasons();
std::span<const CheckInfo> all_checks();

inline std::string_view name_of(const Reason& reason) {
  return reason.name;
}
inline std::string_view name_of(const CheckInfo& check) {
  return check.name;
}
inline std::string_view name_of(Verdict verdict) {
  return verdict == Verdict::healthy ? "healthy" : verdict == Verdict::unhealthy ? "unhealthy" : "unknown";
}
inline std::string_view name_of(Severity severity) {
  return severity == Severity::critical ? "critical" : "warning";
}

}  // namespace watchdog
