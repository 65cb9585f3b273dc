#include "checks/mounts/host_mounts.h"

#include <algorithm>

#include "base/text.h"

namespace watchdog::mounts {
namespace {

// A container may mount as much as it likes; what we keep of it is bounded.
constexpr std::size_t max_copies = 4096;
constexpr std::size_t max_remote = 16;
constexpr int max_nesting = 8;

constexpr const char* would_propagate = "the unmount would propagate to the host";
constexpr const char* has_submount = "something is mounted inside it";

bool is_kubelet_tmpfs_plugin(std::string_view plugin) {
  return plugin == "kubernetes.io~secret" || plugin == "kubernetes.io~projected" ||
         plugin == "kubernetes.io~downward-api";
}

// `parts` is UID/volumes/PLUGIN/NAME/..., UID/volume-subpaths/NAME/..., or something else in a pod's folder.
Purpose purpose_in_pod(const std::vector<std::string_view>& parts, const Mount& mount) {
  if (parts.size() < 3) return {};
  const bool in_plugin = parts[1] == "volumes" && parts.size() >= 4;
  const bool own = in_plugin && parts.size() == 4 && is_kubelet_tmpfs_plugin(parts[2]) &&
                   mount.type == "tmpfs" && mount.root == "/";
  return {.kind = own ? MountKind::kubelet_tmpfs : MountKind::volume,
          .pod_uid = std::string(parts[0]),
          .volume = std::string(parts[in_plugin ? 3 : 2])};
}

// Only containerd's bundles count: Docker and CRI-O detach a rootfs lazily, so theirs is never busy.
Purpose purpose_in_runtime(std::string_view path) {
  if (!path.ends_with("/rootfs")) return {};
  const std::vector<std::string_view> parts = split(path, "/");
  if (parts.size() < 4 || !parts[parts.size() - 4].starts_with("io.containerd.runtime.")) return {};
  return {.kind = MountKind::rootfs, .container = std::string(parts[parts.size() - 2])};
}

}  // namespace

HostMounts::HostMounts(MountTable table, const Folders& folders, int namespace_pid)
    : table_(std::move(table)),
      folders_(folders),
      pods_folder_(folders.kubelet + "/pods"),
      namespace_pid_(namespace_pid) {
  std::vector<std::string> paths = folders.runtimes;
  paths.push_back(pods_folder_);
  paths.emplace_back("/");
  for (const std::string& path : paths) {
    if (const Mount* mount = table_.covering(path)) {
      places_.push_back({path, *mount, rebase(path, mount->point, mount->root)});
    }
  }
  for (const Mount& mount : table_.all()) {
    if (mount.peer_group != 0) peer_groups_.insert(mount.peer_group);
    ids_by_device_.emplace(mount.device, mount.id);
  }
}

Purpose HostMounts::purpose_at(const std::string& host_path, const Mount& mount) const {
  if (!is_within(host_path, pods_folder_)) return purpose_in_runtime(host_path);
  return purpose_in_pod(split(std::string_view(host_path).substr(pods_folder_.size()), "/"), mount);
}

std::string HostMounts::host_path_of(const Mount& mount, const MountTable& foreign) const {
  // A mount inside a volume sits on the volume's file system, so the way to a known place leads upward.
  const Mount* parent = foreign.parent_of(mount);
  for (int depth = 0; parent != nullptr && depth < max_nesting;
       ++depth, parent = foreign.parent_of(*parent)) {
    for (const Place& place : places_) {
      if (place.path == "/" || place.mount.device != parent->device) continue;
      // A pod that nests one of its volumes in another sees only a part of the place, and holds no copy.
      if (!is_within(place.inner_path, parent->root)) continue;
      const std::string inner_path = rebase(mount.point, parent->point, parent->root);
      if (is_within(inner_path, place.inner_path)) return rebase(inner_path, place.inner_path, place.path);
    }
  }
  return {};
}

KnownMount HostMounts::identify(const Mount& mount) const {
  return {mount, mount.point, purpose_at(mount.point, mount), namespace_pid_};
}

KnownMount HostMounts::identify(const Mount& mount, const MountTable& foreign) const {
  std::string host_path = host_path_of(mount, foreign);
  Purpose purpose = purpose_at(host_path, mount);
  return {mount, std::move(host_path), std::move(purpose)};
}

bool HostMounts::still_has(const KnownMount& copy) const {
  const auto [first, last] = ids_by_device_.equal_range(copy.mount.device);
  return std::any_of(first, last,
                     [&](const auto& entry) { return table_.find(entry.second)->point == copy.host_path; });
}

bool HostMounts::propagates_to(const Mount& mount) const {
  // A master may be several slaves away from the host, so any master counts.
  return mount.master != 0 || has_peer_of(mount);
}

TableSize HostMounts::measure(const MountTable& table) const {
  TableSize size{.total = table.all().size()};
  std::map<std::string_view, std::size_t> stacks;
  for (const Mount& mount : table.all()) {
    const auto holds_it = [&](const std::string& folder) { return is_within(mount.point, folder); };
    const bool related = mount.type == "nsfs" || holds_it(folders_.kubelet) ||
                         std::ranges::any_of(folders_.runtimes, holds_it);
    if (!related) ++size.unrelated;
    if (const std::size_t height = ++stacks[mount.point]; height > size.tallest_stack) {
      size.tallest_stack = height;
      size.stacked_at = mount.point;
    }
  }
  return size;
}

Survey HostMounts::survey() const {
  Survey survey{.size = measure(table_), .namespaces = 1};
  for (const Mount& mount : table_.all()) {
    const Purpose purpose = purpose_at(mount.point, mount);
    if (!purpose.pod_uid.empty()) survey.mounted_pods.insert(purpose.pod_uid);
    if (!can_hang(mount.type)) continue;
    // Probing an automounted share would keep it from ever expiring.
    const Mount* parent = table_.parent_of(mount);
    if (parent == nullptr || parent->type != "autofs") survey.remote.push_back(identify(mount));
  }
  return survey;
}

std::vector<NamespaceRef> HostMounts::pinned_namespaces() const {
  std::vector<NamespaceRef> pinned;
  for (const Mount& mount : table_.all()) {
    if (mount.type != "nsfs") continue;
    if (const auto id = parse_namespace(mount.root)) pinned.push_back({.id = *id, .pin = mount.point});
  }
  return pinned;
}

// A container that is still being set up has the host's root, as a sandboxed service has.
bool HostMounts::is_container(const MountTable& foreign, const Occupant& occupant) const {
  const Mount* own_root = foreign.covering("/");
  const Mount* host_root = table_.covering("/");
  if (own_root == nullptr || host_root == nullptr) return false;
  if (own_root->device == host_root->device && own_root->root == host_root->root) return false;
  return !occupant.container.empty() || (occupant.unit.empty() && occupant.process.pid != 0);
}

void HostMounts::note_if_unpropagated(const Mount& mount, ForeignNamespace& foreign) const {
  if (propagates_to(mount)) return;
  for (const Place& place : places_) {
    if (mount.device != place.mount.device || !is_within(place.inner_path, mount.root) ||
        !is_within(mount.root, place.mount.root)) {
      continue;
    }
    std::string shown = rebase(mount.root, place.mount.root, place.mount.point);
    if (foreign.unpropagated.empty() || shown.size() < foreign.unpropagated.size()) {
      foreign.unpropagated = std::move(shown);
      foreign.unpropagated_at = mount.point;
    }
  }
}

ForeignNamespace HostMounts::examine(const MountTable& foreign, Occupant occupant) const {
  const bool container = is_container(foreign, occupant);
  ForeignNamespace result{.occupant = std::move(occupant), .size = measure(foreign)};
  for (const Mount& mount : foreign.all()) {
    if (container) note_if_unpropagated(mount, result);
    KnownMount known = identify(mount, foreign);
    if (can_hang(mount.type) && !ids_by_device_.contains(mount.device) && result.remote.size() < max_remote) {
      result.remote.push_back(known);
    }
    if (known.purpose.kind == MountKind::other || result.copies.size() >= max_copies) continue;
    if (propagates_to(*foreign.parent_of(mount)) && still_has(known)) continue;
    result.copies.push_back(std::move(known));
    if (has_peer_of(*foreign.parent_of(mount))) result.refusals[mount.id] = would_propagate;
  }
  std::set<int> parents;
  for (const Mount& mount : foreign.all()) parents.insert(mount.parent);
  for (const KnownMount& copy : result.copies) {
    if (parents.contains(copy.mount.id)) result.refusals.emplace(copy.mount.id, has_submount);
  }
  return result;
}

bool is_notable(const ForeignNamespace& foreign, const TableLimits& limits) {
  return !foreign.unpropagated.empty() || !foreign.copies.empty() || !foreign.remote.empty() ||
         is_oversized(foreign.size, limits);
}

std::optional<std::string> refuse_unmount(const UnmountRequest& request, const HostMounts& host,
                                          const MountTable* foreign) {
  const MountTable& table = foreign != nullptr ? *foreign : host.table();
  const Mount& seen = request.known.mount;
  const Mount* mount = table.find(seen.id);
  if (mount == nullptr) return "it is no longer mounted";
  const KnownMount known = foreign != nullptr ? host.identify(*mount, *foreign) : host.identify(*mount);
  if (mount->device != seen.device || mount->point != seen.point ||
      known.host_path != request.known.host_path) {
    return "another mount has taken its place";
  }
  if (known.purpose.kind == MountKind::other) return "it is not a pod's mount";

  const bool has_children = !table.children_of(*mount).empty();
  if (foreign != nullptr) {
    if (host.still_has(known)) return "the host has it mounted too";
    if (host.has_peer_of(*table.parent_of(*mount))) return would_propagate;
    if (has_children) return has_submount;
  }
  if (!request.may_hold_data && (known.purpose.kind != MountKind::kubelet_tmpfs || has_children)) {
    return "it may hold data";
  }
  return std::nullopt;
}

}  // namespace watchdog::mounts
