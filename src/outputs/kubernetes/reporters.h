#pragma once

#include "engine/reporter.h"

// Writes node conditions and events to the API server.
namespace watchdog::kubernetes {

struct PatchConditions {
  static constexpr std::string_view kind = "conditions";
  static constexpr Lane lane = Lane::network;
  using Reply = Done;

  ApiTarget target;
  WallTime now;
  std::vector<NodeCondition> set;
  std::vector<std::string> remove;
  std::string node_version;  // The patch fails if the node has changed since, so no one's write is lost.
};

struct Event {
  std::string pod;  // "namespace/name"; empty for the node.
  std::string pod_uid;
  bool warning = true;
  std::string reason;
  std::string message;
  WallTime time;
};

struct PostEvent {
  static constexpr std::string_view kind = "event";
  static constexpr Lane lane = Lane::network;
  using Reply = Done;

  ApiTarget target;
  Event event;
};

std::unique_ptr<Reporter> make_event_reporter();

}  // namespace watchdog::kubernetes
