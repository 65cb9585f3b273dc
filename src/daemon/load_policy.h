#pragma once

#include "engine/job.h"
#include "policy/load.h"

namespace watchdog {

// Even the policy is read in a worker, because /etc can be on a disk that has stopped answering.
struct LoadPolicyRequest {
  static constexpr std::string_view kind = "load-policy";
  static constexpr Lane lane = Lane::host;
  using Reply = LoadedPolicy;

  PolicySource source;
};

}  // namespace watchdog
