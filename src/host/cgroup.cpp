#include "host/cgroup.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "host/proc.h"

namespace watchdog {

CgroupLayout cgroup_layout() {
  return exists("/sys/fs/cgroup/cgroup.controllers") ? CgroupLayout::v2 : CgroupLayout::v1_or_hybrid;
}

CgroupPaths parse_cgroup_paths(std::string_view proc_cgroup, CgroupLayout layout) {
  std::map<std::string_view, std::string_view> v1;
  std::string_view v2;
  for (const std::string_view line : split(proc_cgroup, "\n")) {
    // ID:CONTROLLERS:PATH, and the path may hold colons.
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    const std::string_view path = line.substr(second + 1);
    if (controllers.empty()) v2 = path;
    if (layout == CgroupLayout::v2) continue;
    for (const std::string_view controller : split(controllers, ",")) v1[controller] = path;
  }
  const auto in = [&](std::string_view name) { return std::string(v1.contains(name) ? v1[name] : v2); };
  return {.unit = in("name=systemd"),
          .cpu = in("cpu"),
          .memory = in("memory"),
          .pids = in("pids"),
          .io = in("blkio"),
          .v1_freezer = std::string(v1["freezer"]),
          .v2 = std::string(v2)};
}

CgroupPaths read_cgroup_paths(int pid) {
  return parse_cgroup_paths(read_proc(pid, "cgroup"), cgroup_layout());
}

std::string container_of_cgroup(std::string_view cgroup) {
  for (const std::string_view word : split(cgroup, "/-.:\n")) {
    if (word.size() == 64 && word.find_first_not_of("0123456789abcdef") == std::string_view::npos)
      return std::string(word);
  }
  return "";
}

std::string pod_of_cgroup(std::string_view cgroup) {
  for (const std::string_view name : split(cgroup, "/.:\n")) {
    const std::size_t at = name.rfind("pod");
    if (at == std::string_view::npos) continue;
    std::string uid(name.substr(at + 3));
    std::ranges::replace(uid, '_', '-');  // As the systemd driver writes a uid.
    if (uid.size() >= 32 && uid.find_first_not_of("0123456789abcdef-") == std::string::npos) return uid;
  }
  return "";
}

}  // namespace watchdog
