// Instruments: checks/mounts/{mount_table,host_mounts} host/{cgroup,proc,process}
// Instruments: checks/resources/probes/cgroups checks/tasks/probes/{bundles,command_lines}
// Instruments: explain/probes/records
// Instruments: host/locks checks/resources/probes/{holders,large_files}
#include <sys/syscall.h>

#include <algorithm>

#include "../fuzz.h"
#include "base/text.h"
#include "checks/mounts/host_mounts.h"
#include "checks/resources/probes/cgroups.h"
#include "checks/resources/probes/holders.h"
#include "checks/tasks/probes/bundles.h"
#include "checks/tasks/probes/command_lines.h"
#include "explain/probes/probes.h"
#include "host/cgroup.h"
#include "host/locks.h"
#include "host/proc.h"
#include "host/process.h"

namespace watchdog::fuzz {
namespace {

// The host's table, an empty line, and another namespace's.
void mountinfo(std::string_view input) {
  require(contains(input, resources::find_upper_folder(input)), "an upper folder is one that is named");
  const std::size_t gap = std::min(input.find("\n\n"), input.size());
  const auto table = mounts::MountTable::parse(input.substr(0, gap));
  if (!table) return require(table.error().message.starts_with("line "), "an error names its line");
  for (const mounts::Mount& mount : table->all()) {
    require(table->find(mount.id) == &mount, "an id names one mount");
    require(table->covering(mount.point)->point == mount.point, "a mount point lies on a mount there");
  }
  const mounts::HostMounts host(*table, {"/k", {"/run/c"}});
  require(host.survey().size.total == table->all().size(), "a survey counts every mount");
  require(host.pinned_namespaces().size() <= table->all().size(), "a mount pins one namespace at most");
  const auto guest = mounts::MountTable::parse(input.substr(gap));
  if (!guest) return;
  for (const mounts::KnownMount& copy : host.examine(*guest, {}).copies) {
    require(guest->find(copy.mount.id) != nullptr, "a copy is in the table that it came from");
  }
}

void process_stat(std::string_view input) {
  const Result<ProcessStat> stat = parse_process_stat(input);
  require(!stat || (stat->cpu >= 0s && stat->started >= 0s), "no time is negative");
  const Result<ProcessStat> named =
      parse_process_stat(cat("7 (", input, ") S 6 0 5 0 0 0 0 0 0 0 0 0 0 0 0 0 4 0 3 0\n"));
  require(named && named->name == input && named->parent == 6 && named->id == ProcessId{7, 3},
          "a process's name cannot pose as its other fields");
}

void cgroup_membership(std::string_view input) {
  const CgroupPaths paths = parse_cgroup_paths(input, CgroupLayout::v1_or_hybrid);
  const std::string& unit = paths.unit;
  require(contains(unit, service_of_cgroup(unit)), "a service is part of its cgroup");
  const std::string& cgroup = paths.memory;
  const std::vector<std::string> lineage = resources::lineage(cgroup);
  require(lineage.back().empty(), "a lineage ends at the root");
  for (const std::string& above : lineage) require(cgroup.starts_with(above), "a lineage only goes up");
  require(contains(cgroup, container_of_cgroup(cgroup)), "an id is part of its cgroup");
  require(!contains(pod_of_cgroup(cgroup), "/"), "a pod's uid is no path");
  for (const std::string& file : tasks::freezer_files(input)) {
    require(file.starts_with("/sys/fs/cgroup"), "a freezer is a cgroup's file");
  }
}

// The input stands in for every file of a cgroup, and for /proc/meminfo.
void counters(std::string_view input) {
  for (const char* name :
       {"cgroup.controllers", "cpu.stat", "cpu.max", "memory.stat", "io.stat", "io.max", "cpu.pressure"}) {
    scratch_file(cat("cgroup/", name), input);
  }
  scratch_file("cgroup/memory.current", input.substr(0, input.find_first_of(" \n")));
  scratch_file("cgroup/memory.max", input.substr(input.rfind(' ') + 1));
  const resources::Cgroups cgroups(scratch_folder() + "/cgroup");
  require(cgroups.cpu_time("").value_or(0s) >= 0s && cgroups.working_set("").value_or(0) >= 0 &&
              cgroups.io_bytes("").value_or(0) >= 0 && resources::count_throttling(cgroups, "") >= 0 &&
              cgroups.pressure("", "cpu").value_or(resources::Pressure{}).recent_percent >= 0,
          "no counter is negative");
  require(!resources::find_cpu_limit(cgroups, "").description.empty() &&
              !resources::find_memory_limit(cgroups, "", input).description.empty() &&
              !resources::describe_io_limit(cgroups, "").empty(),
          "starvation always gets a cause");
}

// One word on each line. They serve as the environment too.
void command_line(std::string_view input) {
  const std::vector<std::string_view> lines = split(input, "\n");
  const tasks::Words words(lines.begin(), lines.end());
  const auto is_a_word = [&words](const std::string& word) { return std::ranges::count(words, word) > 0; };
  const auto shim = tasks::parse_shim(words);
  require(!shim || is_a_word(shim->daemon_socket), "a shim names its daemon");
  const auto call = tasks::parse_oci_call(words);
  require(!call || is_a_word(call->container), "a call names its container");
  if (call && (call->verb == "run" || call->verb == "init" || call->verb == "checkpoint")) {
    require(call->may_last, "a call that lasts by design is never taken for hung");
  }
  const auto plugin = tasks::parse_cni_call(words, words);
  require(!plugin || (is_a_word(plugin->plugin) && !plugin->sandbox.empty()), "a plugin names its sandbox");
}

void task_bundle(std::string_view input) {
  for (const char* name : {"bootstrap.json", "config.json", "init.pid"})
    scratch_file(cat("task/", name), input);
  const std::string folder = scratch_folder() + "/task";
  const tasks::Bundle bundle = tasks::read_bundle(folder);
  require(bundle.task_api == 2 || bundle.task_api == 3, "the task API is one that we speak");
  require(bundle.init_pid == 0 || parse_integer(trim(input)) == bundle.init_pid, "a pid is the one written");
  const tasks::BundlePod pod = tasks::read_bundle_pod(folder);
  require(pod.name.empty() ? pod.uid.empty() : contains(pod.name, "/"), "a pod has a namespace and a name");
}

// The input stands in for the file that each runtime keeps of a container.
void container_record(std::string_view input) {
  for (const char* name : {"containers/c/config.v2.json", "overlay-containers/c/userdata/config.json",
                           "io.containerd.runtime.v2.task/k8s.io/c/config.json"})
    scratch_file(cat("runtime/", name), input);
  const std::string folder = scratch_folder() + "/runtime";
  for (const RuntimeKind kind : {RuntimeKind::docker, RuntimeKind::crio, RuntimeKind::containerd}) {
    const explanation::RuntimeFolders runtime{"r", kind, folder, folder};
    const auto records = explanation::read_records({.runtimes = {runtime}}, Deadline(1h)).value_or({});
    require(records.size() == 1 && records[0].id == "c", "a container is known whatever its file holds");
  }
}

// A line of /proc/locks or fdinfo, or a thread's syscall file.
void lock_line(std::string_view input) {
  pid_of_lock(input);
  require(pid_of_lock(cat("1: FLOCK ADVISORY WRITE 42 ", input)) == 42, "nothing after a pid changes it");
  fd_of_lock_call(input);
  require(!fd_of_lock_call(cat(SYS_getpid, ' ', input)), "no argument makes another call wait for a lock");
}

// As io, schedstat, statm, limits, fdinfo, cmdline and environ are read.
void proc_file(std::string_view input) {
  constexpr std::int64_t safe_to_add = std::int64_t{1} << 60;
  for (const auto number : {number_at(input, 1), number_after(input, "read_bytes:")})
    require(!number || (*number >= 0 && *number < safe_to_add), "counters can be added up");
  const std::string joined = join(split_at_nul(input), {"\0", 1});
  require(input.starts_with(joined) && input.size() - joined.size() <= 1, "no argument is lost");
}

// A workload chooses the names below its own folder.
void file_owner(std::string_view input) {
  const Attribution owner = resources::owner_of_path(input);
  require(input.starts_with(owner.name), "an owner's folder holds the path");
  const std::string uid = "0a1b2c3d-0000-4000-8000-0123456789ab";
  const Attribution below = resources::owner_of_path(cat("/var/lib/kubelet/pods/", uid, '/', input));
  require(below.pod_uid == uid && below.container.empty(), "a pod's file is blamed on no other");
}

}  // namespace

Target host_target() {
  return {{"mountinfo", mountinfo},     {"stat", process_stat},    {"cgroup", cgroup_membership},
          {"counters", counters},       {"cmdline", command_line}, {"bundle", task_bundle},
          {"record", container_record}, {"lock", lock_line},       {"proc", proc_file},
          {"owner", file_owner}};
}

}  // namespace watchdog::fuzz
