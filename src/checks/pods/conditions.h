#pragma once

#include "checks/pods/api_requests.h"
#include "engine/policy.h"
#include "engine/report.h"

namespace watchdog::cluster {

// The conditions on the node that we wrote, under any name.
std::vector<std::string> find_our_conditions(const ApiNode& node);

// One for each condition that the policy names and another program writes.
std::vector<Gap> find_taken_conditions(const Policy& policy, const ApiNode& node);

}  // namespace watchdog::cluster
