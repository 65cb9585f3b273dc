#pragma once

#include <string>
#include <string_view>
#include <vector>

// What systemd makes of the variables in a service's command, for a service that has no process to ask.
namespace watchdog {

// The NAME=value assignments of an EnvironmentFile=, without their quotes.
std::vector<std::string> parse_environment_file(std::string_view text);

// Replaces ${NAME} within a word, and a word $NAME with the words of its value. The last assignment wins.
std::vector<std::string> expand_variables(const std::vector<std::string>& command,
                                          const std::vector<std::string>& environment);

}  // namespace watchdog
