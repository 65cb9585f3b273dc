#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "engine/policy.h"

namespace watchdog {

// Splits as systemd does for ExecStart=: at spaces, with both kinds of quotes and C escapes. Nothing expands.
Result<std::vector<std::string>> split_command_line(std::string_view text);

// The reverse.
std::string join_command_line(const std::vector<std::string>& words);

// The value of Command=, unless it could never run. It may hold a token, so an error names at most its
// program.
Result<std::vector<std::string>> parse_command(std::string_view text);

// What in a valid command is probably a mistake; empty if nothing is. It quotes no word of it.
std::string_view warn_about_command(const std::vector<std::string>& words);

// Keeps only the program of each Command=.
Policy without_arguments(Policy policy);

}  // namespace watchdog
