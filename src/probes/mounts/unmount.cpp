#include "probes/mounts/unmount.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <thread>

#include "base/text.h"
#include "host/fd.h"
#include "host/process.h"
#include "probes/mounts/occupants.h"
#include "probes/mounts/tables.h"

namespace watchdog::mounts {
namespace {

Error refusal(const UnmountRequest& request, std::string_view why) {
  return {ErrorKind::failed, cat("left ", printable(request.known.mount.point), " alone: ", why)};
}

Result<Done> check_again(const UnmountRequest& request) {
  const Result<HostMounts> host = read_host_mounts(request.folders);
  if (!host) return host.error();
  std::optional<std::string> why;
  if (request.guest != 0) {
    const Result<MountTable> guest = read_table(request.guest_process.pid, request.guest);
    if (!guest) return guest.error();
    why = is_alive(request.guest_process) ? refuse_unmount(request, *host, &*guest) : "its holder has ended";
  } else {
    const Result<Census> census = Census::take();
    if (!census) return census.error();
    why = census->uses(request.known.purpose, request.containers) ? "its pod still has a process"
                                                                  : refuse_unmount(request, *host, nullptr);
  }
  if (why) return refusal(request, *why);
  return Done{};
}

// Opens a path as that process sees it, one name at a time, so that no symlink is followed.
Result<Fd> open_without_symlinks(int pid, const std::string& path) {
  Fd place(open(proc_path(pid, "root").c_str(), O_PATH | O_CLOEXEC));
  for (const std::string_view name : split(path, "/")) {
    if (!place) break;
    const std::string step(name);
    const int next = openat(place.get(), step.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (next < 0) return errno_error(cat("open ", printable(path)));
    place = Fd(next);
  }
  if (!place) return errno_error(proc_path(pid, "root"));
  return place;
}

Result<Fd> open_namespace(int pid, std::uint64_t expected) {
  const std::string path = proc_path(pid, "ns/mnt");
  Fd mount_namespace(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!mount_namespace || fstat(mount_namespace.get(), &status) != 0) return errno_error(path);
  if (expected != 0 && status.st_ino != expected) {
    return Error{ErrorKind::not_found, cat("pid ", pid, " has left its mount namespace")};
  }
  return mount_namespace;
}

// Moves the calling thread for good. The mount is named by its descriptor, through our own /proc, so nothing
// in that namespace has a say in what is detached.
Result<Done> enter_and_detach(const Fd& mount_namespace, bool is_ours, const Fd& mount) {
  const Fd descriptors(open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!descriptors) return errno_error("/proc/self/fd");
  if (unshare(CLONE_FS) != 0) return errno_error("unshare");
  if (!is_ours && setns(mount_namespace.get(), CLONE_NEWNS) != 0) return errno_error("setns");
  if (fchdir(descriptors.get()) != 0) return errno_error("fchdir");
  if (umount2(cat(mount.get()).c_str(), MNT_DETACH) != 0) return errno_error("umount");
  return Done{};
}

}  // namespace

Result<ActionReply> unmount(const UnmountRequest& request) {
  const Mount& wanted = request.known.mount;
  const int pid = request.guest != 0 ? request.guest_process.pid : init_pid;
  const Result<Fd> mount_namespace = open_namespace(pid, request.guest);
  if (!mount_namespace) return mount_namespace.error();

  // Opened before the tables are read: while it is open, its id cannot pass to another mount.
  const Result<Fd> mount = open_without_symlinks(pid, wanted.point);
  if (!mount) return refusal(request, mount.error().message);
  if (mount_id_of(mount->get()) != wanted.id) return refusal(request, "that path no longer leads to it");
  if (const Result<Done> checked = check_again(request); !checked) return checked.error();

  const bool is_ours = read_namespace(getpid()).value_or(0) == read_namespace(pid).value_or(1);
  Result<Done> detached = Done{};
  try {
    std::thread([&] { detached = enter_and_detach(*mount_namespace, is_ours, *mount); }).join();
  } catch (const std::system_error& error) {
    return Error{ErrorKind::local, cat("cannot start a thread: ", error.what())};
  }
  if (!detached) return detached.error();
  return ActionReply{.detail = cat("detached ", printable(wanted.point),
                                   request.guest != 0 ? cat(" in the mount namespace of pid ", pid) : "")};
}

}  // namespace watchdog::mounts
