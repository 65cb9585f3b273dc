#include "checks/mounts/pod_directory.h"

#include "base/text.h"

namespace watchdog::mounts {
namespace {

// The API server hands out UUIDs; the kubelet names a static pod by a hash.
bool is_static(const std::string& uid) {
  return !contains(uid, "-");
}

}  // namespace

PodDirectory::PodDirectory(const NodeView& node) : node_(node) {
  const auto add = [this](const std::string& id, ContainerFacts container) {
    if (!container.pod_uid.empty()) {
      PodFacts& pod = pods_[container.pod_uid];
      pod.name = container.pod;
      pod.running = pod.running || container.running;
      pod.containers.push_back(id);
    }
    containers_.emplace(id, std::move(container));
  };
  for (const Runtime& runtime : node.runtimes) {
    // Docker's list says nothing of the pods of a containerd that has not answered.
    const bool has_pods = runtime.endpoint.cri == CriApi::v1 || runtime.endpoint.cri == CriApi::v1alpha2;
    listed_ = listed_ || (runtime.listed_at && (has_pods || !node.kubelet));
    for (const Container& item : runtime.inventory.containers) {
      const bool running = item.state == ContainerState::running || item.state == ContainerState::paused;
      add(item.id, {item.name, item.pod, item.pod_uid, running});
      if (!item.pod_uid.empty()) pods_[item.pod_uid].started = true;
    }
    for (const Sandbox& item : runtime.inventory.sandboxes) {
      add(item.id, {"sandbox", item.pod, item.pod_uid, item.ready});
    }
  }
}

PodFacts PodDirectory::pod(const std::string& uid) const {
  const auto listed = pods_.find(uid);
  PodFacts facts = listed == pods_.end() ? PodFacts{} : listed->second;
  const auto known = node_.pods.find(uid);
  const bool in_api = known != node_.pods.end();
  if (in_api) facts.name = known->second.name;

  if (in_api && known->second.deleted_at) {
    facts.state = PodState::deleted;
  } else if (node_.pods_current && !is_static(uid)) {
    facts.state = in_api ? PodState::live : PodState::deleted;
  } else if (listed_ && !facts.running) {
    facts.state = PodState::stopped;
  }
  return facts;
}

ContainerFacts PodDirectory::container(const std::string& id) const {
  const auto found = containers_.find(id);
  return found == containers_.end() ? ContainerFacts{} : found->second;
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
