#pragma once

#include <cstdint>
#include <optional>

#include "checks/mounts/host_mounts.h"

// Reads mount tables and namespaces from /proc. None of it touches a mounted file system, but for resolving
// the kubelet's and the runtimes' own folders.
namespace watchdog::mounts {

inline constexpr int init_pid = 1;

Result<std::uint64_t> read_namespace(int pid);
// Fails with not_found if the entrance no longer leads to that namespace.
Result<MountTable> read_table(const Entrance& entrance);
// A process in the mount namespace that has the pods' mounts, which the rest of this check calls the host's.
// It is PID 1, unless the kubelet and the runtime share a namespace of their own, as under OpenShift's
// kubens.
int find_host_pid(const Folders& folders);
Result<HostMounts> read_host_mounts(const Folders& folders);

// The number after `key` in the text of a /proc/PID/fdinfo file.
std::optional<std::int64_t> fdinfo_field(std::string_view fdinfo, std::string_view key);
// The id of the mount that a descriptor is on.
std::optional<std::int64_t> mount_id_of(int fd);

}  // namespace watchdog::mounts
