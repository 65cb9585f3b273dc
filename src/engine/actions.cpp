#include "engine/actions.h"

#include <array>

#include "base/text.h"

namespace watchdog {
namespace {

// In the order of the enum.
constexpr std::array<ActionInfo, 9> actions{{
    {Action::dump, "dump", false, "Save goroutine and kernel stacks, and the evidence, with the incident."},
    {Action::restart, "restart", true,
     "Restart the finding's unit: TERM, then KILL, to the main process only."},
    {Action::kill, "kill", true, "Kill the finding's process."},
    {Action::unmount, "unmount", true, "Lazily detach the finding's mount."},
    {Action::remove, "remove", true,
     "Remove a dead container's stale record, or send Docker the exit event that it missed."},
    {Action::start, "start", false, "Start a unit of the operator's, written start:UNIT."},
    {Action::notify, "notify", false, "Hand the failure to systemd, with WATCHDOG=trigger."},
    {Action::reboot_required, "reboot-required", false, "Create the sentinel file that kured watches."},
    {Action::reboot, "reboot", false, "Reboot through systemd. It is never a default."},
}};

}  // namespace

std::span<const ActionInfo> all_actions() {
  return actions;
}

const ActionInfo& info(Action action) {
  return actions.at(static_cast<std::size_t>(action));
}

bool may_repeat(Action action) {
  return action == Action::dump || info(action).needs_target;
}

std::string_view name_of(Action action) {
  return info(action).name;
}

std::string name_of(const Step& step) {
  return step.unit.empty() ? std::string(name_of(step.action)) : cat(name_of(step.action), ":", step.unit);
}

std::optional<Step> parse_step(std::string_view word) {
  const std::size_t colon = word.find(':');
  const bool has_colon = colon != std::string_view::npos;
  const std::string unit(has_colon ? word.substr(colon + 1) : "");
  for (const ActionInfo& entry : actions) {
    if (!equal_ignoring_case(entry.name, word.substr(0, colon))) continue;
    if (entry.action == Action::start ? unit.empty() : has_colon) break;
    return Step{entry.action, unit};
  }
  return std::nullopt;
}

}  // namespace watchdog
