#pragma once

#include "checks/starts/start.h"

// Decides whether starts fail because of the node, or because of what the workloads ask for.
namespace watchdog::starts {

struct BlameContext {
  const std::map<std::string, Spec>& specs;
  std::vector<std::string> node_folders;  // The kubelet's and the runtime's.
};

// Takes the starts oldest first. Sets `own_fault` where one start alone shows it. Returns the groups of
// starts that fail alike and have nothing in common but the node.
std::vector<std::vector<Start>> find_node_faults(std::vector<Start>& starts, const BlameContext& context);

}  // namespace watchdog::starts
