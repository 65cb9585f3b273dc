#pragma once

#include "engine/reporter.h"
#include "remediation/state_keeper.h"
#include "remediation/timeline.h"

namespace watchdog {

struct RemediationContext {
  StateKeeper keeper;
  std::vector<LogRecord> log;
  int actions_running = 0;

  Incident* find_incident(std::string_view id);
  // Each count comes with a change of an incident, which saves it too.
  void count(const std::string& name) { ++keeper.state().counters[name]; }
  // Adds to the incident's timeline. A hold or an observation that only repeats the last one adds nothing.
  void record(Incident& incident, ActionRecord record);
  // Saves longer evidence in a file, and names it in the record of that time.
  void attach(Context& context, const Incident& incident, WallTime time, const std::string& content);
  // Why all repairs are held; empty if they are not.
  std::string pause_reason(const Context& context) const;
};

}  // namespace watchdog
