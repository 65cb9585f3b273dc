#pragma once

#include <string>

#include "base/text.h"
#include "checks/mounts/host_mounts.h"

// Mount tables of a node whose kubelet folder is on a disk of its own.
namespace watchdog::mounts {

inline const std::string web_uid = "0b1c2d3e-0000-4000-8000-00000000aaaa";
inline const std::string web_folder = "/var/lib/kubelet/pods/" + web_uid;
inline const std::string token_path = web_folder + "/volumes/kubernetes.io~secret/token";
inline const std::string web_container(64, 'a');
inline const std::string rootfs_path =
    "/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + web_container + "/rootfs";
inline const Folders node_folders{"/var/lib/kubelet", {"/var/lib/containerd", "/run/containerd"}};

inline const std::string bare_host =
    "20 1 259:1 / / rw,relatime shared:1 - xfs /dev/nvme0n1p1 rw\n"
    "21 20 0:22 / /run rw shared:2 - tmpfs tmpfs rw,mode=755\n"
    "22 20 259:2 /kubelet /var/lib/kubelet rw shared:3 - ext4 /dev/nvme1n1 rw\n";
inline const std::string host_token = "30 22 0:50 / " + token_path + " rw shared:10 - tmpfs tmpfs rw\n";
inline const std::string host_rootfs = "31 21 0:51 / " + rootfs_path + " rw shared:11 - overlay overlay rw\n";

inline const std::string container_root = "100 99 0:90 / / rw master:40 - overlay overlay rw\n";

// A container that has the host's / at /host, with the token in it.
inline std::string exporter_table(bool propagated) {
  const auto tag = [&](int group) { return propagated ? cat(" master:", group) : ""; };
  return cat(container_root, "101 100 259:1 / /host ro", tag(1), " - xfs /dev/nvme0n1p1 rw\n",
             "102 101 0:22 / /host/run rw", tag(2), " - tmpfs tmpfs rw\n",
             "103 101 259:2 /kubelet /host/var/lib/kubelet rw", tag(3), " - ext4 /dev/nvme1n1 rw\n",
             "104 103 0:50 / /host", token_path, " rw", tag(10), " - tmpfs tmpfs rw\n");
}

inline MountTable table_from(const std::string& text) {
  return *MountTable::parse(text);
}

inline HostMounts host_with(const std::string& lines) {
  return {table_from(bare_host + lines), node_folders};
}

}  // namespace watchdog::mounts
