#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace watchdog {

enum class Action { dump, restart, kill, unmount, remove, start, notify, reboot_required, reboot };

struct ActionInfo {
  Action action;
  std::string_view name;
  bool needs_target;  // It acts on what the finding names, so only some reasons can use it.
  std::string_view effect;
};

// One word of Actions= or Escalate=.
struct Step {
  Action action = Action::dump;
  std::string unit;  // For start:UNIT.

  bool operator==(const Step&) const = default;
};

std::span<const ActionInfo> all_actions();
const ActionInfo& info(Action action);
// Whether it may run more than once for one incident.
bool may_repeat(Action action);
std::string_view name_of(Action action);
std::string name_of(const Step& step);

// Reads "restart" or "start:pager.service". Letter case matters only in the unit.
std::optional<Step> parse_step(std::string_view word);

}  // namespace watchdog
