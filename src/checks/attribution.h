#pragma once

#include <algorithm>
#include <string>

#include "base/text.h"
#include "engine/node_view.h"

// Naming the process or file behind a fault. It is only named: no repair is aimed at it.
namespace watchdog {

// A process or a file, with the unit, container or pod that it belongs to. Whatever is not known is empty.
struct Attribution {
  int pid = 0;
  std::string name;  // A command or a path.
  std::string unit;
  std::string container;
  std::string pod_uid;
};

// "pod default/web", "container db" or "firewall.service". Empty if it has no owner.
inline std::string owner_of(const Attribution& what, const NodeView& node) {
  const auto owns = [&what](const auto& listed) {
    return what.pod_uid.empty() ? listed.id == what.container : listed.pod_uid == what.pod_uid;
  };
  for (const Runtime& runtime : node.runtimes) {
    const auto& [containers, sandboxes] = runtime.inventory;
    if (const auto found = std::ranges::find_if(containers, owns); found != containers.end())
      return found->pod.empty() ? "container " + found->name : "pod " + found->pod;
    if (const auto found = std::ranges::find_if(sandboxes, owns); found != sandboxes.end())
      return "pod " + found->pod;
  }
  if (const auto pod = node.pods.find(what.pod_uid); pod != node.pods.end()) return "pod " + pod->second.name;
  if (!what.pod_uid.empty()) return "pod " + what.pod_uid;
  return what.container.empty() ? what.unit : "container " + what.container.substr(0, 12);
}

// "pid 42 (sleep) of firewall.service", or "/var/log/pods/.../0.log of pod default/web".
inline std::string describe(const Attribution& what, const NodeView& node) {
  const std::string owner = owner_of(what, node);
  return cat(what.pid == 0 ? what.name : cat("pid ", what.pid, " (", what.name, ")"),
             owner.empty() ? "" : " of ", owner);
}

}  // namespace watchdog
