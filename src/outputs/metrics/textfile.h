#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace watchdog::metrics {

// Replaces the file in one step, readable by all. It is not synced: the next write is seconds away.
Result<Done> write_textfile(const std::string& path, std::string_view text);

Result<Done> remove_textfile(const std::string& path);

}  // namespace watchdog::metrics
