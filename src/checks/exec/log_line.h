#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace watchdog::exec {

struct ExecError {
  bool from_kubelet = false;
  std::string container;  // Its full id; empty where the log does not tell it.
  std::string text;
};

// Reads a log line of the kubelet, containerd or dockerd. Errors that say nothing about the runtime, such as
// a missing binary or a container that has just stopped, are left out.
std::optional<ExecError> parse_exec_error(std::string_view line);

// A runtime's error may quote the command, which may hold a token. This gives its cause in fixed words.
std::string_view cause_without_command(std::string_view error);

}  // namespace watchdog::exec
