#include <fcntl.h>
#include <sys/mount.h>

#include "base/text.h"
#include "checks/mounts/probes/handlers.h"
#include "checks/mounts/probes/namespaces.h"
#include "host/fd.h"
#include "host/process.h"

namespace watchdog::mounts {
namespace {

Error refusal(const UnmountRequest& request, std::string_view why) {
  return {ErrorKind::failed, cat("left ", printable(request.known.mount.point), " alone: ", why)};
}

Result<Done> check_again(const UnmountRequest& request) {
  const Result<HostMounts> host = read_host_mounts(request.folders);
  if (!host) return host.error();
  std::optional<std::string> why;
  if (request.foreign.id != 0) {
    const Result<MountTable> foreign = read_table(request.foreign);
    if (!foreign) return foreign.error();
    why = refuse_unmount(request, *host, &*foreign);
  } else {
    const Result<std::string> cgroups = read_populated_cgroups();
    if (!cgroups) return cgroups.error();
    why = has_process(*cgroups, request.known.purpose, request.containers)
              ? "its pod still has a process"
              : refuse_unmount(request, *host, nullptr);
  }
  if (why) return refusal(request, *why);
  return Done{};
}

// The folder that the paths in its table start from.
Result<Fd> open_root(const NamespaceRef& ref) {
  Fd root;
  const auto open_at = [&root](const std::string& path) -> Result<Done> {
    const int fd = open(path.c_str(), O_PATH | O_CLOEXEC);
    if (fd < 0) return errno_error(path);
    root = Fd(fd);
    return Done{};
  };
  const Result<Done> opened =
      ref.pid != 0 ? open_at(proc_path(ref.pid, "root")) : run_inside(ref, [&] { return open_at("/"); });
  if (!opened) return opened.error();
  return root;
}

// One name at a time, so that no symlink is followed.
Result<Fd> open_below(Fd place, const std::string& path) {
  for (const std::string_view name : split(path, "/")) {
    const std::string step(name);
    const int next = openat(place.get(), step.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (next < 0) return errno_error("open");
    place = Fd(next);
  }
  return place;
}

}  // namespace

Result<ActionReply> unmount(const UnmountRequest& request, Deadline /*deadline*/) {
  const Mount& wanted = request.known.mount;
  const bool on_host = request.foreign.id == 0;
  const int host_pid = find_host_pid(request.folders);
  const NamespaceRef ref = on_host ? NamespaceRef{namespace_of(host_pid), host_pid} : request.foreign;
  Result<Fd> root = open_root(ref);
  if (!root) return root.error();

  // Opened before the tables are read: while it is open, its id cannot pass to another mount.
  const Result<Fd> mount = open_below(std::move(*root), wanted.point);
  if (!mount) return refusal(request, mount.error().message);
  if (mount_id_of(mount->get()) != wanted.id) return refusal(request, "that path no longer leads to it");
  if (const Result<Done> checked = check_again(request); !checked) return checked.error();

  // The mount is named by its descriptor, through our own /proc, so nothing in the namespace has a say.
  const std::string path = cat("self/fd/", mount->get());
  const Result<Done> detached = run_inside(ref, [&]() -> Result<Done> {
    if (umount2(path.c_str(), MNT_DETACH) != 0) return errno_error("umount");
    return Done{};
  });
  if (!detached) return detached.error();
  return ActionReply{
      .detail = cat("detached ", printable(wanted.point), on_host ? "" : cat(" in mnt:[", ref.id, "]"))};
}

}  // namespace watchdog::mounts
