#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checks/mounts/host_mounts.h"

// Reads mount tables and namespaces from /proc. None of it touches a mounted file system, but for resolving
// the kubelet's and the runtimes' own folders.
namespace watchdog::mounts {

inline constexpr int init_pid = 1;

std::uint64_t namespace_of(int pid);  // 0 if it cannot be read.
// Fails with not_found if `ref` no longer leads to that namespace.
Result<MountTable> read_table(const NamespaceRef& ref);
// Runs `work` on a thread of its own that has entered the namespace. Its working directory is our own /proc,
// since absolute paths now lead elsewhere.
Result<Done> run_inside(const NamespaceRef& ref, const std::function<Result<Done>()>& work);

// A process in the mount namespace that has the pods' mounts, which the rest of this check calls the host's.
// It is PID 1, unless the kubelet and the runtime share one of their own, as under OpenShift's kubens.
int find_host_pid(const Folders& folders);
Result<HostMounts> read_host_mounts(const Folders& folders);

// The id of the mount that a descriptor is on.
std::optional<std::int64_t> mount_id_of(int fd);
Occupant read_occupant(int pid);

// The path of every cgroup that has a process. A process cannot leave its pod's cgroup, so this tells what
// runs even when the runtime cannot.
Result<std::string> read_populated_cgroups();
// Whether the container of a rootfs, or any container of a volume's pod, is among those cgroups.
bool has_process(std::string_view cgroups, const Purpose& purpose,
                 const std::vector<std::string>& pod_containers);

}  // namespace watchdog::mounts
