#pragma once

#include "base/result.h"
#include "engine/policy.h"

namespace watchdog {

// What follows "Key=". An error gives the cause and what to write instead.
Result<Setting> parse_value(const Key& key, std::string_view text);

// The usual spelling, which parse_value() reads back as the same setting.
std::string format_value(const Key& key, const Setting& setting);

}  // namespace watchdog
