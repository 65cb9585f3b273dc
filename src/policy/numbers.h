#pragma once

#include <string>

#include "base/result.h"
#include "engine/key.h"

namespace watchdog {

// A flag, count, percentage, size or time span, within the key's limits.
Result<std::int64_t> parse_number(const Key& key, std::string_view text);

std::string format_number(KeyKind kind, std::int64_t number);

}  // namespace watchdog
