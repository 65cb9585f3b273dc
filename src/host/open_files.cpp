#include "host/open_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "host/proc.h"

namespace watchdog {
namespace {

std::optional<FileStatus> call_statx(int folder, const char* path, int flags) {
  constexpr std::int64_t bytes_per_block = 512;
  struct statx file {};
  if (statx(folder, path, flags | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, &file) != 0)
    return std::nullopt;
  // The owner of a file can give it any time.
  const std::chrono::seconds modified(std::clamp<std::int64_t>(file.stx_mtime.tv_sec, 0, UINT32_MAX));
  return FileStatus{.id = {makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino},
                    .is_regular = S_ISREG(file.stx_mode),
                    .is_folder = S_ISDIR(file.stx_mode),
                    .is_mount_point = (file.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0,
                    .deleted = file.stx_nlink == 0,
                    .bytes = static_cast<std::int64_t>(file.stx_blocks * bytes_per_block),
                    .modified = WallTime(modified)};
}

}  // namespace

std::optional<FileStatus> read_cached_status(const std::string& path) {
  return call_statx(AT_FDCWD, path.c_str(), 0);
}

std::optional<FileStatus> read_cached_status(int folder, const char* name) {
  return call_statx(folder, name, AT_SYMLINK_NOFOLLOW);
}

void for_each_open_file(const std::vector<int>& pids, Deadline deadline,
                        const std::function<void(int pid, int fd, const FileStatus&)>& visit) {
  int left = 200'000;
  for (const int pid : pids) {
    for (const int fd : list_fds(pid)) {
      if (--left < 0 || deadline.passed()) return;
      const std::optional<FileStatus> file = read_cached_status(proc_path(pid, cat("fd/", fd)));
      if (file && (file->is_regular || file->is_folder)) visit(pid, fd, *file);
    }
  }
}

}  // namespace watchdog
