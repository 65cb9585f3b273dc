#include "checks/mounts/probes/tables.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "base/text.h"
#include "checks/mounts/probes/visitor.h"
#include "host/fd.h"
#include "host/file.h"
#include "host/process.h"

namespace watchdog::mounts {
namespace {

// Enough for the kernel's default limit of 100,000 mounts.
constexpr std::size_t table_limit = 64 * mebibyte;

std::string resolve(const std::string& folder) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(folder.c_str(), resolved.data()) != nullptr ? resolved.data() : folder;
}

Result<MountTable> read_mountinfo(const std::string& path) {
  const Result<std::string> text = read_file(path, table_limit);
  if (!text) return text.error();
  Result<MountTable> table = MountTable::parse(*text);
  if (!table) return Error{ErrorKind::invalid, cat(path, ", ", table.error().message)};
  return table;
}

Result<MountTable> read_pinned_table(const Entrance& entrance) {
  Result<MountTable> table = MountTable{};
  const Result<Done> visited = run_inside(entrance.pin, entrance.id, [&table](int proc) -> Result<Done> {
    if (fchdir(proc) != 0) return errno_error("/proc");
    table = read_mountinfo("thread-self/mountinfo");
    return Done{};
  });
  if (!visited) return visited.error();
  return table;
}

}  // namespace

Result<std::uint64_t> read_namespace(int pid) {
  const Result<std::string> link = read_link(proc_path(pid, "ns/mnt"));
  if (!link) return link.error();
  if (const auto id = parse_namespace(*link)) return *id;
  return Error{ErrorKind::invalid, cat(printable(*link), " does not name a mount namespace")};
}

Result<MountTable> read_table(const Entrance& entrance) {
  if (entrance.pid == 0) return read_pinned_table(entrance);
  Result<MountTable> table = read_mountinfo(proc_path(entrance.pid, "mountinfo"));
  if (read_namespace(entrance.pid).value_or(0) == entrance.id) return table;
  return Error{ErrorKind::not_found, cat("pid ", entrance.pid, " has left its mount namespace")};
}

int find_host_pid(const Folders& folders) {
  const auto namespace_of = [](int pid) { return pid > 0 ? read_namespace(pid).value_or(0) : 0; };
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

std::optional<std::int64_t> fdinfo_field(std::string_view fdinfo, std::string_view key) {
  const std::vector<std::string_view> words = split(fdinfo);
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == key) return parse_integer(words[i + 1]);
  }
  return std::nullopt;
}

std::optional<std::int64_t> mount_id_of(int fd) {
  return fdinfo_field(read_file(cat("/proc/self/fdinfo/", fd)).value_or(""), "mnt_id:");
}

}  // namespace watchdog::mounts
