#pragma once

#include "engine/check.h"
#include "engine/state.h"

namespace watchdog {

// One journal record.
struct LogRecord {
  LogLevel level = LogLevel::info;
  std::string message;
  std::optional<Reason> reason;
  std::map<std::string, std::string> fields;
};

// The finding without its proposals, cut to a size that can be stored.
Diagnosis diagnosis_of(const Finding& finding);

LogRecord record_about(const Diagnosis& diagnosis, LogLevel level, std::string message);
LogRecord record_about(const Incident& incident, LogLevel level, std::string_view event);

// "ShimUnresponsive: MESSAGE (CAUSE)"
std::string headline(const Diagnosis& diagnosis);
// All that is known and all that was tried, in one paragraph.
std::string summarize(const Incident& incident);

}  // namespace watchdog
