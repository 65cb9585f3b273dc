#include "checks/mounts/probes/namespaces.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "base/text.h"
#include "host/cgroup.h"
#include "host/fd.h"
#include "host/proc.h"

namespace watchdog::mounts {
namespace {

// Enough for the kernel's default limit of 100,000 mounts.
constexpr std::size_t max_table_bytes = 64 * mebibyte;

std::string resolve(const std::string& folder) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(folder.c_str(), resolved.data()) != nullptr ? resolved.data() : folder;
}

Result<MountTable> read_mountinfo(const std::string& path) {
  const Result<std::string> text = read_file(path, max_table_bytes);
  if (!text) return text.error();
  Result<MountTable> table = MountTable::parse(*text);
  if (!table) return invalid(cat(path, ", ", table.error().message));
  return table;
}

}  // namespace

std::uint64_t namespace_of(int pid) {
  return parse_namespace(read_proc_link(pid, "ns/mnt")).value_or(0);
}

Result<MountTable> read_table(const NamespaceRef& ref) {
  if (ref.pid != 0) {
    Result<MountTable> table = read_mountinfo(proc_path(ref.pid, "mountinfo"));
    if (namespace_of(ref.pid) == ref.id) return table;
    return Error{ErrorKind::not_found, cat("pid ", ref.pid, " has left its mount namespace")};
  }
  Result<MountTable> table = MountTable{};
  const Result<Done> entered = run_inside(ref, [&table] {
    table = read_mountinfo("thread-self/mountinfo");
    return Done{};
  });
  if (!entered) return entered.error();
  return table;
}

Result<Done> run_inside(const NamespaceRef& ref, const std::function<Result<Done>()>& work) {
  const std::string file = ref.pid != 0 ? proc_path(ref.pid, "ns/mnt") : ref.pin;
  const Fd target(open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (!target || fstat(target.get(), &status) != 0) return errno_error(printable(file));
  if (status.st_ino != ref.id)
    return Error{ErrorKind::not_found, cat(printable(file), " is another namespace now")};
  const Fd proc(open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!proc) return errno_error("/proc");
  const bool is_ours = namespace_of(getpid()) == ref.id;

  const auto enter_and_work = [&]() -> Result<Done> {
    if (unshare(CLONE_FS) != 0) return errno_error("unshare");
    if (!is_ours && setns(target.get(), CLONE_NEWNS) != 0) return errno_error("setns");
    if (fchdir(proc.get()) != 0) return errno_error("/proc");
    return work();
  };
  Result<Done> result = Done{};
  try {
    std::thread([&] { result = enter_and_work(); }).join();
  } catch (const std::system_error& error) {
    return Error{ErrorKind::local, cat("cannot start a thread: ", error.what())};
  }
  return result;
}

int find_host_pid(const Folders& folders) {
  const std::uint64_t of_init = namespace_of(init_pid);
  const std::uint64_t of_kubelet = namespace_of(folders.kubelet_pid);
  if (of_kubelet == of_init) return init_pid;
  for (const int pid : folders.runtime_pids) {
    if (of_kubelet != 0 && namespace_of(pid) == of_kubelet) return pid;
  }
  // While one of the two is down, the namespace is known by the file that it is bound to.
  for (const int pid : of_kubelet != 0 ? std::vector{folders.kubelet_pid} : folders.runtime_pids) {
    const std::uint64_t id = namespace_of(pid);
    if (id == 0 || id == of_init) continue;
    const MountTable table = read_mountinfo(proc_path(init_pid, "mountinfo")).value_or({});
    const auto pins_it = [id](const Mount& mount) {
      return mount.type == "nsfs" && parse_namespace(mount.root) == id;
    };
    if (std::ranges::any_of(table.all(), pins_it)) return pid;
  }
  return init_pid;
}

Result<HostMounts> read_host_mounts(const Folders& folders) {
  const int pid = find_host_pid(folders);
  Result<MountTable> table = read_mountinfo(proc_path(pid, "mountinfo"));
  if (!table) return table.error();
  Folders resolved{.kubelet = resolve(folders.kubelet)};
  for (const std::string& folder : folders.runtimes) resolved.runtimes.push_back(resolve(folder));
  return HostMounts(std::move(*table), resolved, pid == init_pid ? 0 : pid);
}

std::optional<std::int64_t> mount_id_of(int fd) {
  return number_after(read_or_empty(cat("/proc/self/fdinfo/", fd)), "mnt_id:");
}

Occupant read_occupant(int pid) {
  const ProcessStat stat = read_process_stat(pid).value_or({.id = {.pid = pid}});
  // The outermost id counts: a container can name the cgroups below its own.
  const std::string container = container_of_cgroup(read_proc(pid, "cgroup"));
  return {stat.id,   stat.name,      container.empty() ? service_of_cgroup(read_systemd_cgroup(pid)) : "",
          container, is_traced(pid), Time{stat.started}};
}

Result<std::string> read_populated_cgroups() {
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
  return join({paths.begin(), paths.end()}, "\n");
}

bool has_process(std::string_view cgroups, const Purpose& purpose,
                 const std::vector<std::string>& pod_containers) {
  const auto has = [cgroups](const std::string& id) { return contains(cgroups, id); };
  if (purpose.kind == MountKind::rootfs) return has(purpose.container);
  // The kubelet's systemd driver writes the uid's dashes as underscores.
  std::string in_slice = purpose.pod_uid;
  std::ranges::replace(in_slice, '-', '_');
  return has("pod" + purpose.pod_uid) || has("pod" + in_slice) || std::ranges::any_of(pod_containers, has);
}

}  // namespace watchdog::mounts
