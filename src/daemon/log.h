#pragma once

#include <sys/socket.h>

#include <memory>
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
  ~Log();

  void write(const LogRecord& record);
  void flush();

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace watchdog
