#pragma once

#include <vector>

#include "checks/mounts/jobs.h"
#include "engine/finding.h"
#include "engine/node_view.h"

namespace watchdog::mounts {

// MountLeaked for the copies that other namespaces have kept, and HostRootMount for containers that will.
std::vector<Finding> diagnose_leaks(const Survey& survey, const NodeView& node);

}  // namespace watchdog::mounts
