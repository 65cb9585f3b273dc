#pragma once

#include <string>

#include "base/time.h"

namespace watchdog {

// The steps of a pod's life, in the order in which the kubelet takes them.
enum class PodStage {
  admission,
  setup,  // Its cgroup and directories, and whatever else fails outside the stages below.
  volumes,
  sandbox,
  network,
  image,
  config,  // The container's environment and mounts.
  create,
  start,
  hook,
  back_off,  // The container has exited, and its next start is delayed.
  stop,      // Of a container or of the sandbox, with its network.
  unmount,
};

// An error that the kubelet has logged about one pod.
struct PodError {
  std::string pod;  // "namespace/name"; empty where the line has only the uid.
  std::string uid;  // Empty where the line has only the name.
  PodStage stage = PodStage::setup;
  std::string container;
  std::string reason;  // The kubelet's word for it, such as ErrImagePull or MountVolume.SetUp, if it has one.
  std::string text;    // Not escaped: a pod can influence it.
  Time first{};
  Time last{};  // When `text` was logged.
};

// What a pod or a Docker container that should be running waits for.
struct StartWait {
  PodStage stage = PodStage::admission;
  Time since{};
  std::string waits_for;  // Such as "its volumes".
  std::string error;      // Empty while nothing has failed.
  std::string own_fault;  // Why this says nothing about the node; empty if it may.
};

}  // namespace watchdog
