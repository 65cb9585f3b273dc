#pragma once

#include <string>
#include <string_view>

namespace watchdog {

// What is mounted at /sys/fs/cgroup: a folder for each v1 hierarchy (perhaps with v2 among them), or v2
// itself.
enum class CgroupLayout { v1_or_hybrid, v2 };
CgroupLayout cgroup_layout();

// Where a process is in each hierarchy. On cgroup v1 they need not agree.
struct CgroupPaths {
  std::string unit;  // In the hierarchy that systemd tracks its units with.
  std::string cpu;
  std::string memory;
  std::string pids;
  std::string io;
  std::string v1_freezer;  // Empty if there is none.
  std::string v2;          // Empty if there is none.
};

// The file lists every hierarchy that any program has mounted since boot, so the layout decides which count.
CgroupPaths parse_cgroup_paths(std::string_view proc_cgroup, CgroupLayout layout);
CgroupPaths read_cgroup_paths(int pid);

// The first container id or pod uid in a cgroup's path, or in a whole /proc/PID/cgroup, under either cgroup
// driver. Empty if there is none.
std::string container_of_cgroup(std::string_view cgroup);
std::string pod_of_cgroup(std::string_view cgroup);

}  // namespace watchdog
