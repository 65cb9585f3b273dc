#pragma once

#include <sys/socket.h>

#include <deque>
#include <string>

#include "host/fd.h"
#include "remediation/timeline.h"

namespace watchdog {

// The journal and systemd's notification socket both take datagrams, and libsystemd blocks when their queue
// is full. This fails instead.
struct DatagramSender {
  std::string path;  // Empty if there is no such socket.
  Fd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};

  bool send(std::string_view message) const;
};

// Under systemd it writes to the journal, with structured fields, and elsewhere to standard error. It never
// blocks: what cannot be written now is queued, up to a bound, and what is dropped is counted.
class Log {
 public:
  Log();

  void write(const LogRecord& record);
  void flush();

 private:
  bool send(const std::string& entry) const;
  std::string format(const LogRecord& record) const;

  DatagramSender journal_;
  std::deque<std::string> queue_;
  std::size_t dropped_ = 0;
};

}  // namespace watchdog
