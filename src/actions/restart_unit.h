#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/repairs.h"

// A restart runs as a transient systemd service, so that it is finished whatever becomes of the watchdog.
// This is the program of that service.
namespace watchdog {

inline constexpr std::string_view restart_command = "internal-restart";
// The one line that it prints starts with this if the restart worked, and is otherwise the error.
inline constexpr std::string_view restart_succeeded = "ok: ";

struct RestartPlan {
  RestartRequest request;
  std::vector<std::string> sockets;  // Socket units that have to listen anew before the start.
  std::vector<std::string> tied;     // Units that systemd stops along with it.
};

// Plain KEY=VALUE words, since an upgrade may have replaced the binary that reads them.
std::vector<std::string> to_arguments(const RestartPlan& plan);

// Returns the exit code. It is safe to run again after being killed at any point.
int run_restart_command(const std::vector<std::string>& arguments);

}  // namespace watchdog
