#pragma once

#include "base/json.h"
#include "engine/policy.h"

namespace watchdog {

enum class Shown { everything, changes };

// Each value with its origin. The text reads back as the same policy.
std::string show_policy(const Policy& policy, Shown shown);

// The same for two policies with the same values, wherever those came from.
std::string policy_digest(const Policy& policy);

// {"Check list": {"PeriodSec": {"value": "5s", "origin": "default"}}}
Json show_policy_json(const Policy& policy, Shown shown);

}  // namespace watchdog
