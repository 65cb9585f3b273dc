#pragma once

#include "base/result.h"
#include "engine/actions.h"
#include "engine/key.h"

namespace watchdog {

// The words of Actions= or Escalate=, in their usual spelling, if that rule can carry them out.
Result<std::vector<std::string>> parse_steps(const Key& key, const std::vector<std::string>& words);

// Adds ".service" to a name that has no type, as systemctl does.
Result<std::string> parse_unit_name(std::string_view text);

}  // namespace watchdog
