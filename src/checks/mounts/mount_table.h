#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/path.h"
#include "base/result.h"

namespace watchdog::mounts {

// The major number in the upper half, the minor in the lower. It names a mounted file system.
using Device = std::uint64_t;
constexpr Device make_device(std::uint64_t major_number, std::uint64_t minor_number) {
  return major_number << 32U | minor_number;
}

// One line of /proc/PID/mountinfo.
struct Mount {
  int id = 0;
  int parent = 0;
  Device device = 0;
  std::string root;  // The folder of the file system that it shows.
  std::string point;
  int peer_group = 0;  // 0 unless it is shared.
  int master = 0;      // The peer group that it is a slave of, or 0.
  std::string type;
  std::string source;
};

class MountTable {
 public:
  static Result<MountTable> parse(std::string_view mountinfo);

  const std::vector<Mount>& all() const { return mounts_; }
  const Mount* find(int id) const;
  const Mount* parent_of(const Mount& mount) const;
  std::vector<const Mount*> children_of(const Mount& mount) const;
  // The mount that a path lies on: the deepest, and of a stack the top one.
  const Mount* covering(std::string_view path) const;

 private:
  std::vector<Mount> mounts_;
  std::map<int, std::size_t> index_by_id_;
};

// Reads "mnt:[4026531841]".
std::optional<std::uint64_t> parse_namespace(std::string_view name);

// Whether a server or a process has to answer for this type of file system.
bool can_hang(std::string_view type);
bool is_fuse(std::string_view type);

// Moves a path that is within `from` to the same place within `to`.
std::string rebase(std::string_view path, std::string_view from, std::string_view to);

}  // namespace watchdog::mounts
