#include "checks/mounts/mount_table.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "base/text.h"

namespace watchdog::mounts {
namespace {

// Fields may be empty, as a mount's source can be, so split() will not do.
std::string_view take(std::string_view& text, char separator) {
  const std::size_t end = std::min(text.find(separator), text.size());
  const std::string_view piece = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return piece;
}

std::optional<int> parse_id(std::string_view text) {
  const auto number = parse_integer(text);
  if (!number || *number < 0 || *number > std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(*number);
}

// The kernel writes space, tab, newline and backslash as three octal digits. Any other byte is itself.
std::string unescape(std::string_view field) {
  std::string text;
  text.reserve(field.size());
  while (true) {
    const std::size_t escape = field.find('\\');
    text += field.substr(0, escape);
    if (escape == std::string_view::npos) return text;
    field.remove_prefix(escape + 1);
    const std::int64_t code = field.size() < 3 ? 0 : parse_integer(field.substr(0, 3), 8).value_or(0);
    const bool valid = code > 0 && code < 256;
    text += valid ? static_cast<char>(code) : '\\';
    if (valid) field.remove_prefix(3);
  }
}

Result<Mount> parse_line(std::string_view line) {
  const auto id = parse_id(take(line, ' '));
  const auto parent = parse_id(take(line, ' '));
  if (!id || !parent) return invalid("it does not start with two mount ids");
  std::string_view device = take(line, ' ');
  const auto major_number = parse_id(take(device, ':'));
  const auto minor_number = parse_id(device);
  if (!major_number || !minor_number) return invalid("the device is not MAJOR:MINOR");

  Mount mount{.id = *id, .parent = *parent};
  mount.device = make_device(static_cast<Device>(*major_number), static_cast<Device>(*minor_number));
  mount.root = unescape(take(line, ' '));
  mount.point = unescape(take(line, ' '));
  if (!mount.point.starts_with('/')) return invalid("the mount point is not absolute");
  take(line, ' ');
  for (std::string_view tag = take(line, ' '); tag != "-"; tag = take(line, ' ')) {
    if (line.empty()) return invalid("the file system's type is missing");
    const std::string_view name = take(tag, ':');
    if (name == "shared") mount.peer_group = parse_id(tag).value_or(0);
    if (name == "master") mount.master = parse_id(tag).value_or(0);
  }
  mount.type = unescape(take(line, ' '));
  mount.source = unescape(take(line, ' '));
  return mount;
}

}  // namespace

Result<MountTable> MountTable::parse(std::string_view mountinfo) {
  MountTable table;
  for (int number = 1; !mountinfo.empty(); ++number) {
    const std::string_view line = take(mountinfo, '\n');
    if (line.empty()) continue;
    Result<Mount> mount = parse_line(line);
    if (!mount) return invalid(cat("line ", number, ": ", mount.error().message));
    // A table that changes while it is read can repeat a line.
    if (table.index_by_id_.emplace(mount->id, table.mounts_.size()).second) {
      table.mounts_.push_back(std::move(*mount));
    }
  }
  return table;
}

const Mount* MountTable::find(int id) const {
  const auto found = index_by_id_.find(id);
  return found == index_by_id_.end() ? nullptr : &mounts_[found->second];
}

const Mount* MountTable::parent_of(const Mount& mount) const {
  return mount.parent == mount.id ? nullptr : find(mount.parent);
}

std::vector<const Mount*> MountTable::children_of(const Mount& mount) const {
  std::vector<const Mount*> children;
  for (const Mount& other : mounts_) {
    if (other.parent == mount.id && other.id != mount.id) children.push_back(&other);
  }
  return children;
}

const Mount* MountTable::covering(std::string_view path) const {
  const Mount* best = nullptr;
  for (const Mount& mount : mounts_) {
    if (!is_within(path, mount.point)) continue;
    const bool deeper = best == nullptr || mount.point.size() > best->point.size();
    if (deeper || (mount.point == best->point && best->parent != mount.id)) best = &mount;
  }
  return best;
}

std::optional<std::uint64_t> parse_namespace(std::string_view name) {
  if (take(name, '[') != "mnt:") return std::nullopt;
  return parse_integer(take(name, ']'));
}

bool is_fuse(std::string_view type) {
  return type == "fuse" || type == "fuseblk" || type.starts_with("fuse.");
}

bool can_hang(std::string_view type) {
  static constexpr auto remote = std::to_array<std::string_view>(
      {"nfs", "nfs4", "cifs", "smb3", "ceph", "9p", "virtiofs", "lustre", "beegfs", "gpfs", "afs"});
  return is_fuse(type) || std::ranges::find(remote, type) != remote.end();
}

std::string rebase(std::string_view path, std::string_view from, std::string_view to) {
  if (path == from) return std::string(to);
  if (from != "/") path.remove_prefix(std::min(from.size(), path.size()));
  return cat(to == "/" ? "" : to, path);
}

}  // namespace watchdog::mounts
