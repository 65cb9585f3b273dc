#include "checks/mounts/probes/occupants.h"

#include <algorithm>

#include "base/text.h"
#include "engine/inventory.h"
#include "host/file.h"
#include "host/process.h"

namespace watchdog::mounts {
namespace {

// The outermost id counts: a container can name the cgroups below its own.
std::string container_in(std::string_view cgroup) {
  for (const std::string_view word : split(cgroup, "/-.:\n")) {
    if (is_container_id(word)) return std::string(word);
  }
  return {};
}

}  // namespace

Occupant read_occupant(int pid) {
  const ProcessStat stat = read_process_stat(pid).value_or({.id = {.pid = pid}});
  const std::string cgroups = read_file(proc_path(pid, "cgroup")).value_or("");
  Occupant occupant{.process = stat.id, .command = stat.name, .container = container_in(cgroups)};
  if (occupant.container.empty()) occupant.unit = service_of_cgroup(read_systemd_cgroup(pid));
  return occupant;
}

Result<CgroupScan> CgroupScan::take() {
  const std::vector<int> pids = list_pids();
  if (pids.empty()) return Error{ErrorKind::local, "cannot list the processes"};
  std::set<std::string> paths;
  for (const int pid : pids) {
    const Result<std::string> cgroups = read_file(proc_path(pid, "cgroup"));
    if (!cgroups && could_not_probe(cgroups.error())) return cgroups.error();
    if (!cgroups) continue;
    for (const std::string_view line : split(*cgroups, "\n")) {
      // Only a zombie can be in a cgroup that has been removed.
      const std::size_t start = line.find('/');
      if (start != std::string_view::npos && !line.ends_with(" (deleted)")) paths.emplace(line.substr(start));
    }
  }
  CgroupScan scan;
  scan.cgroups_ = join({paths.begin(), paths.end()}, "\n");
  return scan;
}

bool CgroupScan::has(const std::string& id) const {
  return contains(cgroups_, id);
}

bool CgroupScan::uses(const Purpose& purpose, const std::vector<std::string>& pod_containers) const {
  if (purpose.kind == MountKind::rootfs) return has(purpose.container);
  // The kubelet's systemd driver writes the uid's dashes as underscores.
  std::string in_slice = purpose.pod_uid;
  std::ranges::replace(in_slice, '-', '_');
  return has("pod" + purpose.pod_uid) || has("pod" + in_slice) ||
         std::ranges::any_of(pod_containers, [this](const std::string& id) { return has(id); });
}

}  // namespace watchdog::mounts
