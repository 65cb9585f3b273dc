#include "checks/resources/probes/cgroup_limits.h"

#include "base/text.h"

namespace watchdog::resources {
namespace {

constexpr double nearly_all = 0.9;
// Below this share of a core, a quota that has ever throttled is taken to bind. Its period can be longer
// than a probe, so the count of throttlings need not grow meanwhile.
constexpr double tiny_quota = 0.05;

std::string shown(const std::string& cgroup) {
  return cgroup.empty() ? "the root cgroup" : cgroup;
}

double ratio(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole > 0 ? whole : 1);
}

std::int64_t meminfo_bytes(std::string_view meminfo, std::string_view key) {
  constexpr std::int64_t max_kibibytes = std::int64_t{1} << 50;
  return std::min(number_after(meminfo, key).value_or(0), max_kibibytes) * 1024;
}

std::int64_t own_throttling(const Cgroups& cgroups, const std::string& cgroup) {
  return number_after(cgroups.read("cpu", cgroup, "cpu.stat"), "nr_throttled").value_or(0);
}

}  // namespace

std::int64_t count_throttling(const Cgroups& cgroups, const std::string& cgroup) {
  std::int64_t count = 0;
  for (const std::string& level : lineage(cgroup)) count += own_throttling(cgroups, level);
  return count;
}

Limit find_cpu_limit(const Cgroups& cgroups, const std::string& cgroup) {
  std::optional<double> tightest;
  Limit limit;
  for (const std::string& level : lineage(cgroup)) {
    const std::string max = cgroups.unified() ? cgroups.read("cpu", level, "cpu.max")
                                              : cgroups.read("cpu", level, "cpu.cfs_quota_us") +
                                                    cgroups.read("cpu", level, "cpu.cfs_period_us");
    const auto quota = number_at(max, 0);
    const auto period = number_at(max, 1);
    if (!quota || !period || own_throttling(cgroups, level) == 0) continue;
    const double cores = ratio(*quota, *period);
    if (tightest && *tightest <= cores) continue;
    tightest = cores;
    limit = {
        cat("the CPU quota of ", shown(level), " is ", Duration(*quota), " in every ", Duration(*period)),
        cores < tiny_quota};
  }
  if (tightest) return limit;
  const std::string_view file = cgroups.unified() ? "cpu.weight" : "cpu.shares";
  for (const std::string& level : lineage(cgroup)) {
    if (const auto weight = cgroups.number("cpu", level, file)) {
      return {cat("no quota binds, but others outweigh ", shown(level), ", whose ", file, " is ", *weight)};
    }
  }
  return {"no quota binds, but others keep every core busy"};
}

Limit find_memory_limit(const Cgroups& cgroups, const std::string& cgroup, std::string_view meminfo) {
  const std::vector<std::string_view> files = cgroups.unified()
                                                  ? std::vector<std::string_view>{"memory.high", "memory.max"}
                                                  : std::vector<std::string_view>{"memory.limit_in_bytes"};
  double fullest = nearly_all;
  Limit limit;
  for (const std::string& level : lineage(cgroup)) {
    for (const std::string_view file : files) {
      const auto bytes = cgroups.number("memory", level, file);
      const auto used = bytes ? cgroups.memory_usage(level) : std::nullopt;
      if (!bytes || !used || ratio(*used, *bytes) <= fullest) continue;
      fullest = ratio(*used, *bytes);
      limit = {cat(file, " of ", shown(level), " is ", format_bytes(*bytes), ", and ", format_bytes(*used),
                   " is in use"),
               true};
    }
  }
  if (limit.reached) return limit;
  const std::int64_t total = meminfo_bytes(meminfo, "MemTotal:");
  const std::int64_t available = meminfo_bytes(meminfo, "MemAvailable:");
  return {cat("no cgroup limit binds, and the node has ", format_bytes(available), " of ",
              format_bytes(total), " available"),
          ratio(total - available, total) > nearly_all};
}

std::string describe_io_limit(const Cgroups& cgroups, const std::string& cgroup) {
  const std::vector<std::string_view> files =
      cgroups.unified() ? std::vector<std::string_view>{"io.max"}
                        : std::vector<std::string_view>{
                              "blkio.throttle.read_bps_device", "blkio.throttle.write_bps_device",
                              "blkio.throttle.read_iops_device", "blkio.throttle.write_iops_device"};
  for (const std::string& level : lineage(cgroup)) {
    for (const std::string_view file : files) {
      const std::string rules = cgroups.read("blkio", level, file);
      if (!trim(rules).empty())
        return cat(file, " of ", shown(level), " is \"", split(rules, "\n").front(), "\"");
    }
  }
  return "no cgroup limit binds, so the disk itself is saturated or slow";
}

}  // namespace watchdog::resources
