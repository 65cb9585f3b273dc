#pragma once

#include <set>

#include "core/response/ladder.h"

namespace watchdog {

// Opens an incident for each finding that calls for one, has its ladder climbed, and ends it on proof.
class Responder {
 public:
  explicit Responder(Desk& desk) : desk_(desk) {}

  void advance(Context& context, const Report& report);
  void policy_changed();

  // Why each incident's repair is held, by incident id.
  std::map<std::string, std::string> holds() const;

 private:
  void log_warnings(const Report& report);
  Incident& incident_for(Context& context, const Finding& finding);
  void end(Context& context, Incident& incident, const CheckStatus* proof);
  void forget_oldest();

  Desk& desk_;
  std::map<std::string, Ladder> ladders_;        // By incident id.
  std::map<std::string, Reason> cause_reasons_;  // By incident id.
  std::map<std::string, Diagnosis> warnings_;    // By reason and subject.
  // Incidents from before our start whose finding we have not seen. A streak takes time to build again, so
  // they may have been ended too soon, and are reopened rather than escalated a second time.
  std::set<std::string> inherited_;
  std::optional<Time> started_;
};

}  // namespace watchdog
