#pragma once

#include <optional>

#include "engine/job.h"
#include "policy/load.h"

// How the supervisor starts a worker, and the messages between the two.
namespace watchdog {

// Forks a process that serves the jobs sent to `socket` until it closes, and returns its pid.
Result<int> spawn_worker(Lane lane, int socket, bool lock_memory);

// Even the policy is read in a worker, because /etc can be on a disk that has stopped answering.
struct LoadPolicyRequest {
  static constexpr std::string_view kind = "load-policy";
  static constexpr Lane lane = Lane::host;
  using Reply = LoadedPolicy;

  PolicySource source;
};

struct WorkOrder {
  std::uint64_t id = 0;
  Job job;
};

struct WorkReply {
  std::uint64_t id = 0;
  std::optional<Error> error;
  std::string bytes;
};

// A frame is a wire-encoded string: its length, then its bytes.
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
