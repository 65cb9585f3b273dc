#pragma once

#include "engine/check.h"

namespace watchdog::kubelet {

struct HealthzReply {
  bool ok = false;
  std::string complaint;
  Duration latency{};
};

struct HealthzProbe {
  static constexpr std::string_view kind = "healthz";
  static constexpr Lane lane = Lane::sockets;
  using Reply = HealthzReply;

  std::string address;
  int port = 0;
  std::string path;
};

std::unique_ptr<Check> make_healthz_check();

}  // namespace watchdog::kubelet
