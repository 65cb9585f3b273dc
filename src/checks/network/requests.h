#pragma once

#include "engine/inventory.h"
#include "engine/job.h"

namespace watchdog::network {

struct NetworkState {
  bool was_ready = false;       // In this boot.
  std::string unloaded_config;  // A valid CNI configuration file that the runtime has not loaded.
  std::string config_problem;   // Why it has none that it could load.
};

// Looks for why a runtime's network is not ready.
struct NetworkProbe {
  static constexpr std::string_view kind = "network";
  // Nearly every node needs it once, while it joins. This worker ends afterwards, and frees gRPC's memory.
  static constexpr Lane lane = Lane::disks;
  using Reply = NetworkState;

  Endpoint endpoint;
  std::vector<std::string> sandboxes;  // Ready ones. If one has an address, the network has been ready.
};

// Leaves a file in /run, for `check` and for after our own restart.
struct MarkNetworkReady {
  static constexpr std::string_view kind = "network-mark";
  static constexpr Lane lane = Lane::host;
  using Reply = Done;
};

}  // namespace watchdog::network
