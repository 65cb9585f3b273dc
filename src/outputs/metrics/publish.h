#pragma once

#include "base/result.h"
#include "engine/job.h"

// Sockets and files are left to workers, so that no client and no disk can hold up a check. They add the
// figures of our own cost, which the core cannot read.
namespace watchdog::metrics {

struct ServeRequest {
  static constexpr std::string_view kind = "metrics-serve";
  static constexpr Lane lane = Lane::network;
  using Reply = Done;

  std::string address;
  std::string text;  // Empty to stop listening.
};

struct TextfileRequest {
  static constexpr std::string_view kind = "metrics-textfile";
  static constexpr Lane lane = Lane::disks;
  using Reply = Done;

  std::string path;
  std::string text;  // Empty to remove the file.
};

}  // namespace watchdog::metrics
