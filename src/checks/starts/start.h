#pragma once

#include "checks/starts/requests.h"

namespace watchdog::starts {

// The start of a pod or a Docker container that has not succeeded.
struct Start {
  std::string id;  // The pod's uid, or the container's id.
  std::string name;
  PodStage stage = PodStage::admission;
  Time since{};
  std::optional<PodError> error;  // Unset while it only hangs.
  std::string container;
  std::string image;
  bool image_works = false;    // A container of this image has run on the node.
  bool settings_lost = false;  // Docker has left no record of what was asked for.
  bool has_run = false;        // We have seen it get past this stage before.
  bool overtaken = false;      // Another start has got past this stage meanwhile.
  bool waiting = true;         // False if nobody will try it again.
  std::string own_fault;       // Why it says nothing about the node; empty if it may.
};

// What is known of one pod. Any part may be missing.
struct PodFacts {
  std::string name;
  const Spec* spec = nullptr;
  const PodFolders* folders = nullptr;
  bool listed = false;  // The API server has it now.
  bool sandbox_ready = false;
  std::map<std::string, const Container*> containers;  // The latest of each name.
  std::vector<const PodError*> errors;
};

// How far the pod has come; nothing if it runs or need not. `since` is unset where no evidence has a time.
// `boot` is the wall clock's time at which our own clock began.
std::optional<Start> find_start(const PodFacts& pod, Time now, WallTime boot);

// "its volumes", "the image nginx:1"
std::string waits_for(const Start& start);

}  // namespace watchdog::starts
