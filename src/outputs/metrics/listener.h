#pragma once

#include <memory>

#include "policy/listen_address.h"

namespace watchdog::metrics {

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

}  // namespace watchdog::metrics
