#pragma once

#include <optional>

#include "core/job.h"

// The messages between the supervisor and a worker. Each is sent as a wire-encoded string: length, then
// bytes.
namespace watchdog {

inline constexpr int worker_socket = 3;
inline constexpr const char* worker_argument = "--internal-worker";

struct WorkOrder {
  std::uint64_t id = 0;
  Job job;
};

struct WorkReply {
  std::uint64_t id = 0;
  std::optional<Error> error;
  std::string bytes;
};

template <class Message>
std::string frame(const Message& message) {
  return wire::encode(wire::encode(message));
}

// Takes the first whole message off the buffer, if there is one.
inline std::optional<std::string> take_frame(std::string& buffer) {
  std::string_view rest = buffer;
  std::string message;
  if (!wire::read(rest, message)) return std::nullopt;
  buffer = std::string(rest);
  return message;
}

// Serves jobs from worker_socket until it closes.
[[noreturn]] void run_worker(std::string_view lane, bool lock_memory);

}  // namespace watchdog
