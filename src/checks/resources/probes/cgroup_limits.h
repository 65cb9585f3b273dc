#pragma once

#include "checks/resources/probes/cgroups.h"

namespace watchdog::resources {

struct Limit {
  std::string description;
  bool reached = false;
};

// Each finds the tightest limit on this cgroup or above it, and else says what the node is short of.
Limit find_cpu_limit(const Cgroups& cgroups, const std::string& cgroup);
Limit find_memory_limit(const Cgroups& cgroups, const std::string& cgroup, std::string_view meminfo);
std::string describe_io_limit(const Cgroups& cgroups, const std::string& cgroup);

// How often a quota has stopped this cgroup or one above it.
std::int64_t count_throttling(const Cgroups& cgroups, const std::string& cgroup);

}  // namespace watchdog::resources
