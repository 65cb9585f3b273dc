#include "checks/resources/probes/cgroups.h"

#include <algorithm>

#include "base/text.h"
#include "host/proc.h"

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

std::vector<std::string> lineage(std::string_view cgroup) {
  std::vector<std::string> cgroups;
  for (; cgroup.size() > 1 && cgroup.starts_with('/'); cgroup = cgroup.substr(0, cgroup.rfind('/'))) {
    cgroups.emplace_back(cgroup);
  }
  cgroups.emplace_back();
  return cgroups;
}

std::optional<Pressure> parse_pressure(std::string_view text) {
  // some avg10=61.50 avg60=1.00 avg300=0.00 total=77
  const auto words = split(text, " =.\n");
  if (words.size() < 12 || words[0] != "some" || words[10] != "total") return std::nullopt;
  const auto recent = number_at(words[2], 0);
  const auto total = number_at(words[11], 0);
  if (!recent || !total) return std::nullopt;
  return Pressure{*recent, *total};
}

Cgroups::Cgroups(std::string root)
    : root_(std::move(root)), unified_(watchdog::exists(root_ + "/cgroup.controllers")) {}

std::string Cgroups::path(std::string_view controller, std::string_view cgroup, std::string_view file) const {
  return unified_ ? cat(root_, cgroup, "/", file) : cat(root_, "/", controller, cgroup, "/", file);
}

std::string Cgroups::read(std::string_view controller, std::string_view cgroup, std::string_view file) const {
  return read_or_empty(path(controller, cgroup, file));
}

std::optional<std::int64_t> Cgroups::number(std::string_view controller, std::string_view cgroup,
                                            std::string_view file) const {
  return read_number(path(controller, cgroup, file));
}

bool Cgroups::exists(std::string_view cgroup) const {
  return watchdog::exists(path("systemd", cgroup, ""));
}

std::vector<std::string> Cgroups::children(const std::string& cgroup) const {
  std::vector<std::string> found;
  for (const FolderEntry& entry : list_entries(path("systemd", cgroup, "")).value_or({})) {
    if (entry.is_folder) found.push_back(cat(cgroup, "/", entry.name));
  }
  return found;
}

std::vector<int> Cgroups::processes(const std::string& cgroup) const {
  return list_cgroup_pids(path("systemd", cgroup, ""));
}

std::optional<Duration> Cgroups::cpu_time(std::string_view cgroup) const {
  if (const auto used = number_after(read("unified", cgroup, "cpu.stat"), "usage_usec"))
    return Duration(*used);
  if (const auto used = number("cpuacct", cgroup, "cpuacct.usage")) return Duration(*used / 1000);
  return std::nullopt;
}

std::optional<std::int64_t> Cgroups::memory_usage(std::string_view cgroup) const {
  return number("memory", cgroup, unified_ ? "memory.current" : "memory.usage_in_bytes");
}

std::optional<std::int64_t> Cgroups::working_set(std::string_view cgroup) const {
  const auto usage = memory_usage(cgroup);
  if (!usage) return std::nullopt;
  const auto inactive =
      number_after(read("memory", cgroup, "memory.stat"), unified_ ? "inactive_file" : "total_inactive_file");
  return std::max<std::int64_t>(*usage - inactive.value_or(0), 0);
}

std::optional<std::int64_t> Cgroups::io_bytes(std::string_view cgroup) const {
  if (!unified_)
    return number_after(read("blkio", cgroup, "blkio.throttle.io_service_bytes_recursive"), "Total");
  constexpr std::int64_t max_bytes = std::int64_t{1} << 62;
  std::int64_t bytes = 0;
  const std::string stat = read("", cgroup, "io.stat");
  for (const std::string_view word : split(stat)) {
    if (word.starts_with("rbytes=") || word.starts_with("wbytes=")) {
      bytes = std::min(bytes + number_at(word.substr(word.find('=') + 1), 0).value_or(0), max_bytes);
    }
  }
  return bytes;
}

std::optional<Pressure> Cgroups::pressure(std::string_view cgroup, std::string_view resource) const {
  return parse_pressure(read("unified", cgroup, cat(resource, ".pressure")));
}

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
