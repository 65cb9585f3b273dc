#pragma once

#include <string>
#include <vector>

#include "checks/mounts/jobs.h"
#include "engine/node_view.h"

namespace watchdog::mounts {

enum class PodState {
  live,
  deleted,
  stopped,  // Nothing of it runs, and the API server cannot say why.
};

struct PodFacts {
  std::string name;  // Empty if nothing remembers it.
  PodState state = PodState::live;
  bool running = false;  // The runtime lists a running container or a ready sandbox.
  std::vector<std::string> containers;
  bool started = false;  // A container other than the sandbox has been created.
};

struct ContainerFacts {
  std::string name;
  std::string pod;
  std::string pod_uid;
  bool running = false;
};

// What the API server and the runtimes together know of the node's pods.
class PodDirectory {
 public:
  explicit PodDirectory(const NodeView& node) : node_(node) {}

  PodFacts pod(const std::string& uid) const;
  ContainerFacts container(const std::string& id) const;
  // The uid of the pod that a mount was made for; empty if there is none.
  std::string owner_of(const Purpose& purpose) const;

 private:
  const NodeView& node_;
};

Folders folders_of(const NodeView& node);

}  // namespace watchdog::mounts
