#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checks/mounts/jobs.h"

namespace watchdog::mounts {

// The host's mount table, and how the tables of other namespaces relate to it. Mounts are matched by the
// device and the folder that they sit on, never by their name, which a container is free to choose.
class HostMounts {
 public:
  // The folders must be free of symlinks, as the paths in a table are.
  HostMounts(MountTable table, const Folders& folders, int namespace_pid = 0);

  const MountTable& table() const { return table_; }
  KnownMount identify(const Mount& mount) const;
  // The same for a mount of another namespace.
  KnownMount identify(const Mount& mount, const MountTable& foreign) const;
  bool still_has(const KnownMount& copy) const;
  // Whether an unmount on the host reaches what is mounted on this mount of another namespace.
  bool propagates_to(const Mount& mount) const;
  bool has_peer_of(const Mount& mount) const { return peer_groups_.contains(mount.peer_group); }

  // All that this table alone can tell.
  Survey survey() const;
  // The namespaces that are bound to a file, as `unshare --mount=FILE` does.
  std::vector<NamespaceRef> pinned_namespaces() const;
  // Leaves `ref` unset. Copies that the host's unmounts will take along are left out.
  ForeignNamespace examine(const MountTable& foreign, Occupant occupant) const;

 private:
  // A host folder as any namespace can recognise it.
  struct Place {
    std::string path;
    Mount mount;
    std::string inner_path;  // Within the mount's file system.
  };

  Purpose purpose_at(const std::string& host_path, const Mount& mount) const;
  std::string host_path_of(const Mount& mount, const MountTable& foreign) const;
  bool is_container(const MountTable& foreign, const Occupant& occupant) const;
  void note_if_unpropagated(const Mount& mount, ForeignNamespace& foreign) const;
  TableSize measure(const MountTable& table) const;

  MountTable table_;
  Folders folders_;
  std::string pods_folder_;
  int namespace_pid_;
  std::vector<Place> places_;
  std::set<int> peer_groups_;
  std::multimap<Device, int> ids_by_device_;
};

// Whether a survey should carry this namespace, once its copies are down to the leaked ones.
bool is_notable(const ForeignNamespace& foreign, const TableLimits& limits);

// Why the request must not be carried out, given the tables as they are now. `foreign` is null for the host.
std::optional<std::string> refuse_unmount(const UnmountRequest& request, const HostMounts& host,
                                          const MountTable* foreign);

}  // namespace watchdog::mounts
