#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "engine/job.h"
#include "policy/listen_address.h"

// Sockets and files are left to workers, so that no client and no disk can hold up a check. They add the
// figures of our own cost, which the engine cannot read.
namespace watchdog::metrics {

struct ServeRequest {
  static constexpr std::string_view kind = "metrics-serve";
  static constexpr Lane lane = Lane::network;
  using Reply = Done;

  std::string address;
  std::string text;  // Empty to stop listening.
};

struct TextfileRequest {
  static constexpr std::string_view kind = "metrics-textfile";
  static constexpr Lane lane = Lane::disks;
  using Reply = Done;

  std::string path;
  std::string text;  // Empty to remove the file.
};

// Serves the latest text at /metrics, from one thread of its own. What clients can use up is bounded: the
// number of connections, the time and memory of each, and the rate at which new ones are taken.
class Listener {
 public:
  static constexpr std::size_t max_connections = 64;

  // With port 0, the kernel picks one.
  static Result<std::shared_ptr<Listener>> open(const Address& address, std::string text);

  virtual ~Listener() = default;
  virtual void publish(std::string text) = 0;
  virtual std::uint16_t port() const = 0;
};

// Replaces the file in one step, readable by all, or removes it.
Result<Done> update_textfile(const TextfileRequest& request);

// The metrics of what the supervisor and its workers use together.
Result<std::string> measure_cost(int supervisor);

}  // namespace watchdog::metrics
