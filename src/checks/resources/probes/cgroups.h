#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"

namespace watchdog::resources {

// The cgroup and those above it, nearest first. The root is last, and is written as the empty string.
std::vector<std::string> lineage(std::string_view cgroup);

// The "some" line of a PSI file.
struct Pressure {
  std::int64_t recent_percent = 0;  // avg10
  std::int64_t total_microseconds = 0;
};
std::optional<Pressure> parse_pressure(std::string_view text);

// Reads cgroup v1, hybrid and v2 alike.
class Cgroups {
 public:
  explicit Cgroups(std::string root = "/sys/fs/cgroup");

  bool unified() const { return unified_; }
  // `controller` is its name on cgroup v1.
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
  std::string path(std::string_view controller, std::string_view cgroup, std::string_view file) const;

  std::string root_;
  bool unified_;
};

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
