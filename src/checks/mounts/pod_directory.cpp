#include "checks/mounts/pod_directory.h"

#include <algorithm>

#include "base/text.h"

namespace watchdog::mounts {
namespace {

// The API server hands out UUIDs; the kubelet names a static pod by a hash.
bool is_static(const std::string& uid) {
  return !contains(uid, "-");
}

bool is_running(const Container& container) {
  return container.state == ContainerState::running || container.state == ContainerState::paused;
}

// Docker's list says nothing of the pods of a containerd that has not answered.
bool pods_are_listed(const NodeView& node) {
  return std::ranges::any_of(node.runtimes, [&node](const Runtime& runtime) {
    const bool has_pods = runtime.endpoint.cri == CriApi::v1 || runtime.endpoint.cri == CriApi::v1alpha2;
    return runtime.listed_at && (has_pods || !node.kubelet);
  });
}

}  // namespace

PodFacts PodDirectory::pod(const std::string& uid) const {
  PodFacts facts;
  const auto add = [&](const auto& item, bool running) {
    if (uid.empty() || item.pod_uid != uid) return false;
    facts.name = item.pod;
    facts.running = facts.running || running;
    facts.containers.push_back(item.id);
    return true;
  };
  for (const Runtime& runtime : node_.runtimes) {
    for (const Container& item : runtime.inventory.containers) facts.started |= add(item, is_running(item));
    for (const Sandbox& item : runtime.inventory.sandboxes) add(item, item.ready);
  }
  const auto known = node_.pods.find(uid);
  const bool in_api = known != node_.pods.end();
  if (in_api) facts.name = known->second.name;

  if (in_api && known->second.deleted_at) {
    facts.state = PodState::deleted;
  } else if (node_.pods_current && !is_static(uid)) {
    facts.state = in_api ? PodState::live : PodState::deleted;
  } else if (!facts.running && pods_are_listed(node_)) {
    facts.state = PodState::stopped;
  }
  return facts;
}

ContainerFacts PodDirectory::container(const std::string& id) const {
  for (const Runtime& runtime : node_.runtimes) {
    for (const Container& item : runtime.inventory.containers) {
      if (item.id == id) return {item.name, item.pod, item.pod_uid, is_running(item)};
    }
    for (const Sandbox& item : runtime.inventory.sandboxes) {
      if (item.id == id) return {"sandbox", item.pod, item.pod_uid, item.ready};
    }
  }
  return {};
}

std::string PodDirectory::owner_of(const Purpose& purpose) const {
  return purpose.pod_uid.empty() ? container(purpose.container).pod_uid : purpose.pod_uid;
}

Folders folders_of(const NodeView& node) {
  Folders folders{.kubelet = node.kubelet ? node.kubelet->settings.root_dir : KubeletSettings{}.root_dir};
  if (node.kubelet) folders.kubelet_pid = node.kubelet->process.pid;
  for (const Runtime& runtime : node.runtimes) {
    folders.runtime_pids.push_back(runtime.process.pid);
    for (const std::string& folder : {runtime.root_dir, runtime.state_dir}) {
      if (!folder.empty()) folders.runtimes.push_back(folder);
    }
  }
  return folders;
}

}  // namespace watchdog::mounts
