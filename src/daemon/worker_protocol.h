#pragma once

#include <optional>

#include "engine/job.h"

// The messages between the supervisor and a worker. Each is sent as a wire-encoded string: length, then
// bytes.
namespace watchdog {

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

}  // namespace watchdog
