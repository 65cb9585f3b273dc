#include "probes/mounts/tables.h"

#include <array>
#include <climits>
#include <cstdlib>

#include "base/text.h"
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

}  // namespace

Result<std::uint64_t> read_namespace(int pid) {
  const Result<std::string> link = read_link(proc_path(pid, "ns/mnt"));
  if (!link) return link.error();
  const std::vector<std::string_view> parts = split(*link, "[]");
  const auto id = parts.size() == 2 ? parse_integer(parts[1]) : std::nullopt;
  if (!id) return Error{ErrorKind::invalid, cat(printable(*link), " does not name a mount namespace")};
  return static_cast<std::uint64_t>(*id);
}

Result<MountTable> read_table(int pid) {
  const std::string path = proc_path(pid, "mountinfo");
  const Result<std::string> text = read_file(path, table_limit);
  if (!text) return text.error();
  Result<MountTable> table = MountTable::parse(*text);
  if (!table) return Error{ErrorKind::invalid, cat(path, ", ", table.error().message)};
  return table;
}

Result<MountTable> read_table(int pid, std::uint64_t in_namespace) {
  Result<MountTable> table = read_table(pid);
  if (read_namespace(pid).value_or(0) == in_namespace) return table;
  return Error{ErrorKind::not_found, cat("pid ", pid, " has left its mount namespace")};
}

Result<HostMounts> read_host_mounts(const Folders& folders) {
  Result<MountTable> table = read_table(init_pid);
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
