#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace watchdog {

// Splits as systemd does for ExecStart=: at spaces, with both kinds of quotes and C escapes. Nothing expands.
Result<std::vector<std::string>> split_command_line(std::string_view text);

// The reverse.
std::string join_command_line(const std::vector<std::string>& words);

}  // namespace watchdog
