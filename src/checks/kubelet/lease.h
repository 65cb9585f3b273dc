#pragma once

#include "engine/check.h"

namespace watchdog::kubelet {

struct Lease {
  std::string node;
  WallTime renewed;     // By the kubelet's clock, which is ours.
  Duration duration{};  // The kubelet renews it four times in this time.
  // Why the API server did not take our write; empty if it did. Unset if none was tried.
  std::optional<std::string> write_problem;
  bool proxied = false;  // The kubelet's calls go through a proxy, unlike ours. Only known after a write.

  bool is_late(Duration age) const { return age >= duration / 2; }
};

// Reads the node's Lease. If its renewal is late, it also tries the kubelet's own call, an update, with
// nothing changed but an annotation.
struct LeaseProbe {
  static constexpr std::string_view kind = "lease";
  static constexpr Lane lane = Lane::network;
  using Reply = Lease;

  ApiTarget target;
  int kubelet_pid = 0;           // The target has none if the policy names the kubeconfig.
  std::optional<WallTime> late;  // A renewal that is known to be too old, whatever the wall clock says.
  bool dry_run = true;           // A dry run does not show whether the server can store anything.
};

std::unique_ptr<Check> make_lease_check();

}  // namespace watchdog::kubelet
