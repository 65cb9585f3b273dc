#include "checks/resources/usage.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "checks/resources/probes/cgroups.h"
#include "checks/resources/probes/probes.h"
#include "host/cgroup.h"
#include "host/proc.h"

namespace watchdog::resources {
namespace {

// PSI's ten-second average from which a daemon gets a closer probe.
constexpr std::int64_t strain_percent = 20;

// Pages of files are left out, since all shims map the same program.
Counters count_processes(const std::vector<int>& pids) {
  Counters sum;
  for (const int pid : pids) {
    const Result<ProcessStat> stat = read_process_stat(pid);
    if (!stat) continue;
    const std::string pages = read_proc(pid, "statm");
    sum.cpu += stat->cpu;
    sum.pids += stat->threads;
    sum.working_set +=
        (number_at(pages, 1).value_or(0) - number_at(pages, 2).value_or(0)) * sysconf(_SC_PAGESIZE);
  }
  return sum;
}

// Where accounting is off for a unit, as it is by default under old systemd, its processes are added up.
Counters count_cgroup(const Cgroups& cgroups, const std::string& cgroup) {
  const auto cpu = cgroups.cpu_time(cgroup);
  const auto memory = cgroups.working_set(cgroup);
  const auto pids = cgroups.number("pids", cgroup, "pids.current");
  const Counters sum = cpu && memory && pids ? Counters{} : count_processes(cgroups.processes(cgroup));
  const auto cache = number_after(cgroups.read("memory", cgroup, "memory.stat"),
                                  cgroups.unified() ? "active_file" : "total_active_file");
  return {cpu.value_or(sum.cpu), memory.value_or(sum.working_set), pids.value_or(sum.pids),
          cache.value_or(0)};
}

void add_group(const Cgroups& cgroups, const std::string& cgroup, bool kube, Usage& usage) {
  if (cgroup.size() <= 1 || std::ranges::count(usage.groups, cgroup, &GroupUse::cgroup) > 0) return;
  if (cgroups.exists(cgroup)) usage.groups.push_back({cgroup, kube, count_cgroup(cgroups, cgroup)});
}

// With the systemd driver, the kubelet takes "/runtime" to mean "/runtime.slice".
std::string resolve_reserved_cgroup(const Cgroups& cgroups, const std::string& name) {
  if (name.empty()) return name;
  const std::string cgroup = name.starts_with('/') ? name : "/" + name;
  return cgroups.exists(cgroup) ? cgroup : cgroup + ".slice";
}

void add_system_groups(const Cgroups& cgroups, Usage& usage) {
  // Docker's systemd driver puts containers beside the services.
  std::vector<std::string> services = cgroups.children("/system.slice");
  if (std::erase_if(services,
                    [](const std::string& cgroup) { return !container_of_cgroup(cgroup).empty(); }) == 0) {
    services = {"/system.slice"};
  }
  for (const std::string& cgroup : services) {
    if (!cgroup.ends_with(".mount") && !cgroup.ends_with(".socket")) add_group(cgroups, cgroup, false, usage);
  }
  add_group(cgroups, "/user.slice", false, usage);
  add_group(cgroups, "/init.scope", false, usage);
}

bool is_strained(const Cgroups& cgroups, const std::string& cgroup, int pid) {
  for (const std::string_view resource : {"cpu", "memory", "io"}) {
    const auto pressure = cgroups.pressure(cgroup, resource);
    if (!pressure) return has_waiting_thread(pid);
    if (pressure->recent_percent >= strain_percent) return true;
  }
  return false;
}

void add_daemon_limits(const Cgroups& cgroups, const Daemon& daemon, const std::string& pids_cgroup,
                       Usage& usage) {
  const int pid = daemon.process.pid;
  if (const auto limit = number_after(read_proc(pid, "limits"), "Max open files")) {
    usage.limits.push_back({LimitUsage::Kind::own_fds, daemon.name, count_fds(pid), *limit, {daemon.name}});
  }
  for (const std::string& cgroup : lineage(pids_cgroup)) {
    const std::string place = cgroup.empty() ? "/" : cgroup;
    if (const auto known = std::ranges::find(usage.limits, place, &LimitUsage::place);
        known != usage.limits.end()) {
      known->daemons.push_back(daemon.name);
    } else if (const auto limit = cgroups.number("pids", cgroup, "pids.max")) {
      const std::int64_t used = cgroups.number("pids", cgroup, "pids.current").value_or(0);
      usage.limits.push_back({LimitUsage::Kind::cgroup_pids, place, used, *limit, {daemon.name}});
    }
  }
}

void add_daemon(const Cgroups& cgroups, const Daemon& daemon, bool count_shims, Usage& usage) {
  const int pid = daemon.process.pid;
  const Result<ProcessStat> stat = read_process_stat(pid);
  if (!stat || stat->id != daemon.process) return;
  const CgroupPaths membership = read_cgroup_paths(pid);
  DaemonUse use{.name = daemon.name,
                .cgroup = membership.unit,
                .strained = is_strained(cgroups, membership.unit, pid),
                .threads = stat->threads};
  if (cgroups.exists(use.cgroup) && use.cgroup.size() > 1) {
    add_group(cgroups, use.cgroup, true, usage);
  } else {
    use.cgroup = cat("/#", pid);
    usage.groups.push_back({use.cgroup, true, count_processes({pid})});
  }
  if (count_shims && daemon.name != kubelet_name) {
    std::vector<int> shims = cgroups.processes(use.cgroup);
    std::erase_if(shims, [](int other) {
      return !base_name(read_proc_link(other, "exe")).starts_with("containerd-shim");
    });
    use.shim_count = std::ssize(shims);
    use.shims = count_processes(shims);
  }
  add_daemon_limits(cgroups, daemon, membership.pids, usage);
  usage.daemons.push_back(std::move(use));
}

void add_node_limits(const std::vector<Daemon>& daemons, Usage& usage) {
  const std::string load = read_or_empty("/proc/loadavg");
  const auto [pid_limit, sysctl] = read_pid_limit();
  LimitUsage pids{LimitUsage::Kind::node_pids, sysctl,
                  number_at(load.substr(load.find('/') + 1), 0).value_or(0), pid_limit};
  for (const Daemon& daemon : daemons) pids.daemons.push_back(daemon.name);
  usage.limits.push_back(std::move(pids));

  const std::string files = read_or_empty("/proc/sys/fs/file-nr");
  usage.limits.push_back({LimitUsage::Kind::node_fds, "fs.file-max", number_at(files, 0).value_or(0),
                          number_at(files, 2).value_or(0)});
}

}  // namespace

std::int64_t count_fds(int pid) {
  // From Linux 6.2, the folder's size is the number of its entries.
  struct stat status {};
  const bool has_size = stat(proc_path(pid, "fd").c_str(), &status) == 0 && status.st_size > 0;
  return has_size ? status.st_size : std::ssize(list_fds(pid));
}

std::pair<std::int64_t, std::string> read_pid_limit() {
  const auto limit = [](const std::string& name) {
    return std::pair{read_number("/proc/sys/kernel/" + name).value_or(0), "kernel." + name};
  };
  return std::min(limit("pid_max"), limit("threads-max"));
}

Result<Usage> measure_usage(const UsageRequest& request, Deadline deadline) {
  std::this_thread::sleep_for(std::min(request.delay, deadline.left() / 2));
  const Cgroups cgroups;
  Usage usage{.taken = boot_time_now()};
  for (const Daemon& daemon : request.daemons) add_daemon(cgroups, daemon, request.count_shims, usage);
  add_system_groups(cgroups, usage);
  add_group(cgroups, resolve_reserved_cgroup(cgroups, request.system_cgroup), false, usage);
  add_group(cgroups, resolve_reserved_cgroup(cgroups, request.kube_cgroup), true, usage);
  add_node_limits(request.daemons, usage);
  // The second figure is in seconds, with two decimals.
  const std::string uptime = read_or_empty("/proc/uptime");
  if (const auto parts = split(uptime, " .\n"); parts.size() == 4) {
    usage.idle_cpu = parse_integer(parts[2]).value_or(0) * 1s + parse_integer(parts[3]).value_or(0) * 10ms;
  }
  usage.inotify_refused = is_inotify_refused();
  return usage;
}

}  // namespace watchdog::resources
