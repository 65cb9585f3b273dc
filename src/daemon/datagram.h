#pragma once

#include <string>

#include "host/fd.h"

namespace watchdog {

// The journal and systemd's notification socket both take datagrams, and libsystemd waits when their queue is
// full. This drops the message instead.
class DatagramSender {
 public:
  explicit DatagramSender(std::string path);

  bool is_set() const { return !path_.empty(); }
  bool send(std::string_view message) const;

 private:
  std::string path_;
  Fd socket_;
};

}  // namespace watchdog
