#pragma once

#include <string_view>

namespace watchdog {

struct WorkerSetup {
  std::string_view lane;
  int socket = -1;
  int supervisor = 0;  // Its pid.
  bool lock_memory = false;
};

// For a process that has just been forked: lets go of all that it inherited, and serves jobs until the socket
// closes.
[[noreturn]] void become_worker(const WorkerSetup& setup) noexcept;

}  // namespace watchdog
