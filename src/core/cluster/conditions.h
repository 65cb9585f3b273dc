#pragma once

#include "core/cluster/api_requests.h"

namespace watchdog::cluster {

// The conditions on the node that we wrote, under any name.
std::vector<std::string> find_our_conditions(const ApiNode& node);

}  // namespace watchdog::cluster
