#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/time.h"

namespace watchdog {

// A time span as in systemd.time(7): "90", "1.5min", "1min 30s", or "infinity" for `forever`.
Result<Duration> parse_time_span(std::string_view text);

// Exact, unlike format_duration(), so that it reads back as the same span.
std::string format_time_span(Duration span);

}  // namespace watchdog
