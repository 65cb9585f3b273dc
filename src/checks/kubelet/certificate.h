#pragma once

#include "engine/check.h"

namespace watchdog::kubelet {

struct Validity {
  WallTime from;
  WallTime until;
};

// Of the client certificate that a kubeconfig has or names. Fails with not_found if there is none.
struct CertificateProbe {
  static constexpr std::string_view kind = "certificate";
  static constexpr Lane lane = Lane::network;
  using Reply = Validity;

  std::string kubeconfig;
};

std::unique_ptr<Check> make_certificate_check();

}  // namespace watchdog::kubelet
