#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "engine/policy.h"

// Refuses values of [Exec] that could never match a container or never run, and keeps commands secret.
namespace watchdog {

// `key` is Container, Pod, Namespace or Label.
Result<std::vector<std::string>> parse_selector(std::string_view key, std::string_view text);

// A command may hold a token, so an error names at most its program.
Result<std::vector<std::string>> parse_command(std::string_view text);

// Keeps only the program of each Command=.
Policy without_arguments(Policy policy);

}  // namespace watchdog
