#pragma once

#include <string>
#include <vector>

#include "cli/queries.h"

// What `doctor` finds out. `drill` goes by it too.
namespace watchdog {

// What the service would do if this daemon froze now.
struct DaemonOutlook {
  std::string name;
  std::string unit;
  std::string would;  // "restart", "hold", "observe" or "nothing".
  std::string cause;
  std::string remedy;
  Duration delay{};    // How long a disruptive restart would be held first.
  Duration backoff{};  // What is left of the wait since the last restart.
};

struct Examination {
  Diagnosed diagnosed;
  Result<Json> status;  // The service's.
  std::vector<DaemonOutlook> daemons;
  std::vector<Gap> gaps;
  std::vector<std::string> escalates_to;  // Alerts and units.
};

Examination examine(const Policy& policy);

// Why the service would not act as this policy says; nothing if it would.
std::optional<Gap> find_service_gap(const Policy& policy, const Result<Json>& status);

// Adds what the policy turns off, and whom an escalation reaches.
void examine_policy(const Policy& policy, Examination& found);

}  // namespace watchdog
