#pragma once

#include <string>
#include <vector>

#include "checks/resources/probes/counters.h"
#include "checks/resources/requests.h"

namespace watchdog::resources {

// The cgroup and those above it, nearest first. The root is last, and is written as the empty string.
std::vector<std::string> lineage(std::string_view cgroup);

// Reads cgroup v1, hybrid and v2 alike.
class Cgroups {
 public:
  explicit Cgroups(std::string root = "/sys/fs/cgroup");

  bool unified() const { return unified_; }
  // `controller` is its name on cgroup v1.
  std::string path(std::string_view controller, std::string_view cgroup, std::string_view file) const;
  std::string read(std::string_view controller, std::string_view cgroup, std::string_view file) const;
  std::optional<std::int64_t> number(std::string_view controller, std::string_view cgroup,
                                     std::string_view file) const;

  bool exists(std::string_view cgroup) const;
  std::vector<std::string> children(const std::string& cgroup) const;
  std::vector<int> processes(const std::string& cgroup) const;  // Those below it too.

  // Nothing where the controller does not account for this cgroup.
  std::optional<Duration> cpu_time(std::string_view cgroup) const;
  std::optional<std::int64_t> memory_usage(std::string_view cgroup) const;
  std::optional<std::int64_t> working_set(std::string_view cgroup) const;
  std::optional<std::int64_t> io_bytes(std::string_view cgroup) const;
  std::optional<Pressure> pressure(std::string_view cgroup, std::string_view resource) const;

 private:
  std::string root_;
  bool unified_;
};

// What a cgroup's name says that it holds, under either cgroup driver. Empty if it is no such thing.
std::string pod_uid_of(std::string_view cgroup);
std::string container_id_of(std::string_view cgroup);

}  // namespace watchdog::resources
