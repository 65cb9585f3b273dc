#pragma once

#include "checks/pods/stuck_pod.h"

// What the kubelet's worker for a deleted pod is still busy with, when nothing is wrong.
namespace watchdog::pods {

struct Wait {
  std::string what;  // Completes "it waits for".
  Duration limit{};  // How long the node lets it take.
  Time since{};      // The earliest that it can have begun.
  // False if it is up to the pod or to a registry, so that another node would wait as long.
  bool on_node = true;
};

// `progress` is the last time that the kubelet's work on the pod is known to have moved on or begun again.
std::optional<Wait> find_wait(const Context& context, const ApiPod& pod, const PodStatus& status,
                              const Remains& remains, Time progress);

}  // namespace watchdog::pods
