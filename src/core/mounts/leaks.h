#pragma once

#include <vector>

#include "core/finding.h"
#include "core/mounts/jobs.h"
#include "core/node_view.h"

namespace watchdog::mounts {

// MountLeaked for the copies that other namespaces have kept, and HostRootMount for containers that will.
std::vector<Finding> diagnose_leaks(const Survey& survey, const NodeView& node);

}  // namespace watchdog::mounts
