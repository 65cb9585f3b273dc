#pragma once

#include <memory>

#include "remediation/timeline.h"

namespace watchdog {

// Under systemd it writes to the journal, with structured fields, and elsewhere to standard error. It never
// waits: what cannot be written now is kept for later, up to a bound, and what is dropped is counted.
class Log {
 public:
  Log();
  ~Log();

  void write(const LogRecord& record);
  void write(LogLevel level, std::string message) { write({level, std::move(message)}); }
  void flush();

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace watchdog
