#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "host/deadline.h"

namespace watchdog {

using FileId = std::pair<std::uint64_t, std::uint64_t>;  // Its device and its inode.

struct FileStatus {
  FileId id;
  bool is_regular = false;
  bool is_folder = false;
  bool is_mount_point = false;  // Known from Linux 5.8.
  bool deleted = false;
  std::int64_t bytes = 0;  // On the disk, so without holes.
  WallTime modified;
};

// Takes what the kernel has cached, so it does not wait for the server of a dead NFS or FUSE mount.
std::optional<FileStatus> read_cached_status(const std::string& path);
// The same for an entry of an open folder. A symlink is not followed.
std::optional<FileStatus> read_cached_status(int folder, const char* name);

// Visits the regular files and folders that these processes have open. It stops at the deadline, or after
// 200,000 descriptors.
void for_each_open_file(const std::vector<int>& pids, Deadline deadline,
                        const std::function<void(int pid, int fd, const FileStatus&)>& visit);

}  // namespace watchdog
