#include "probes/mounts/tables.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/text.h"
#include "host/fd.h"
#include "host/file.h"
#include "host/process.h"
#include "probes/mounts/visitor.h"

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

Result<HostMounts> read_host_mounts(const Folders& folders) {
  Result<MountTable> table = read_mountinfo(proc_path(init_pid, "mountinfo"));
  if (!table) return table.error();
  Folders resolved{.kubelet = resolve(folders.kubelet)};
  for (const std::string& folder : folders.runtimes) resolved.runtimes.push_back(resolve(folder));
  return HostMounts(std::move(*table), resolved);
}

std::optional<int> read_mount_id(const std::string& fdinfo) {
  const std::string text = read_file(fdinfo).value_or("");
  const std::vector<std::string_view> words = split(text);
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "mnt_id:") return static_cast<int>(parse_integer(words[i + 1]).value_or(-1));
  }
  return std::nullopt;
}

std::optional<int> mount_id_of(int fd) {
  return read_mount_id(cat("/proc/self/fdinfo/", fd));
}

}  // namespace watchdog::mounts
