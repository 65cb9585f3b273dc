// The keys of [Alert NAME], and what makes such a section invalid.
#include <algorithm>

#include "base/text.h"
#include "checks/registry.h"
#include "remediation/alerts.h"

namespace watchdog {
namespace alerts {
namespace {

std::optional<PolicyProblem> validate_events(const Key& /*key*/, std::string_view /*text*/,
                                             const Setting& value) {
  for (const std::string& word : value.words) {
    if (std::ranges::count(alert_event_names, word) == 0)
      return PolicyProblem{"unknown event; write any of opened, escalated and ended"};
  }
  if (value.words != std::vector<std::string>{"ended"}) return std::nullopt;
  return PolicyProblem{"nothing is sent, since ended follows only an event that was; add escalated", false};
}

std::vector<PolicyProblem> validate_section(const Policy& policy, const std::string& name,
                                            const std::string& origin) {
  const Setting command = policy.get(command_key, name);
  if (command.words.empty()) {
    return {{cat(origin, ": [Alert ", name,
                 "] has no command; add a line such as Command=/usr/local/bin/page-oncall")}};
  }
  if (contains(command.words[0], "/") && !command.words[0].starts_with('/'))
    return {{cat(command.origin, ": the program needs an absolute path, or a bare name")}};
  return {};
}

}  // namespace
}  // namespace alerts

void add_alerts_module(Modules& modules) {
  using namespace alerts;
  modules.add({command_key, on_key, timeout_key, budget_key, repeat_key});
  modules.key_validators.push_back({on_key, validate_events});
  modules.section_validators.push_back({command_key.section, validate_section});
}

}  // namespace watchdog
