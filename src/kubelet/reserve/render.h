#pragma once

#include "base/json.h"
#include "kubelet/reserve/advice.h"

namespace watchdog::resources {

std::string render_text(const Measurements& node, const Advice& advice, bool unicode);
Json render_json(const Measurements& node, const Advice& advice);

std::string format_drop_in(const Shares& reserved);
std::string format_flags(const Shares& reserved);

// One row of bars, oldest first, from zero up to the highest peak. Each bar covers the same length of time.
std::string plot(const History& history, const Figure& figure, std::size_t width, bool unicode);

}  // namespace watchdog::resources
