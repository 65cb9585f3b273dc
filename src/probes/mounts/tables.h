#pragma once

#include <cstdint>
#include <optional>

#include "core/mounts/host_mounts.h"

// Reads mount tables and namespaces from /proc. None of it touches a mounted file system, but for resolving
// the kubelet's and the runtimes' own folders.
namespace watchdog::mounts {

// The host's namespace is that of this process.
inline constexpr int init_pid = 1;

Result<std::uint64_t> read_namespace(int pid);
// Fails with not_found if the entrance no longer leads to that namespace.
Result<MountTable> read_table(const Entrance& entrance);
Result<HostMounts> read_host_mounts(const Folders& folders);

// The id of the mount that a descriptor is on, given its /proc/PID/fdinfo file.
std::optional<int> read_mount_id(const std::string& fdinfo);
std::optional<int> mount_id_of(int fd);

}  // namespace watchdog::mounts
