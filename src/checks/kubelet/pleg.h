#pragma once

#include "engine/check.h"

namespace watchdog::kubelet {

// The time since PLEG's last relist, from the kubelet's metrics.
struct RelistProbe {
  static constexpr std::string_view kind = "relist";
  static constexpr Lane lane = Lane::network;
  using Reply = Duration;

  ApiTarget target;
  int port = 0;
  std::string cert_dir;
};

std::unique_ptr<Check> make_pleg_check();

}  // namespace watchdog::kubelet
