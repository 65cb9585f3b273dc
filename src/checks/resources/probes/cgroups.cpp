#include "checks/resources/probes/cgroups.h"

#include <dirent.h>

#include <algorithm>
#include <memory>

#include "base/text.h"
#include "engine/inventory.h"
#include "host/file.h"

namespace watchdog::resources {

std::vector<std::string> lineage(std::string_view cgroup) {
  std::vector<std::string> cgroups;
  for (; cgroup.size() > 1 && cgroup.starts_with('/'); cgroup = cgroup.substr(0, cgroup.rfind('/'))) {
    cgroups.emplace_back(cgroup);
  }
  cgroups.emplace_back();
  return cgroups;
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
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path("systemd", cgroup, "").c_str()), &closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (entry->d_type == DT_DIR && name != "." && name != "..") found.push_back(cat(cgroup, "/", name));
  }
  return found;
}

std::vector<int> Cgroups::processes(const std::string& cgroup) const {
  std::vector<int> pids;
  const std::string list = read("systemd", cgroup, "cgroup.procs");
  for (const std::string_view word : split(list)) {
    if (const auto pid = parse_integer(word); pid && *pid > 0) pids.push_back(static_cast<int>(*pid));
  }
  for (const std::string& child : children(cgroup))
    std::ranges::copy(processes(child), std::back_inserter(pids));
  return pids;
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
  constexpr std::int64_t most = std::int64_t{1} << 62;
  std::int64_t bytes = 0;
  const std::string stat = read("", cgroup, "io.stat");
  for (const std::string_view word : split(stat)) {
    if (word.starts_with("rbytes=") || word.starts_with("wbytes=")) {
      bytes = std::min(bytes + number_at(word.substr(word.find('=') + 1), 0).value_or(0), most);
    }
  }
  return bytes;
}

std::optional<Pressure> Cgroups::pressure(std::string_view cgroup, std::string_view resource) const {
  return parse_pressure(read("unified", cgroup, cat(resource, ".pressure")));
}

std::string pod_uid_of(std::string_view cgroup) {
  std::string_view name = base_name(cgroup);
  if (name.ends_with(".slice")) name.remove_suffix(std::string_view(".slice").size());
  const std::size_t at = name.rfind("pod");
  if (!contains(cgroup, "kubepods") || at == std::string_view::npos) return "";
  std::string uid(name.substr(at + 3));
  std::ranges::replace(uid, '_', '-');
  return uid.size() >= 32 && uid.find_first_not_of("0123456789abcdef-") == std::string::npos ? uid : "";
}

std::string container_id_of(std::string_view cgroup) {
  for (const std::string_view part : split(base_name(cgroup), "-.:")) {
    if (is_container_id(part)) return std::string(part);
  }
  return "";
}

}  // namespace watchdog::resources
