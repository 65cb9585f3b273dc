#pragma once

#include "clients/kubernetes/kubeconfig.h"

namespace watchdog::kubernetes {

struct Credential {
  std::string token;
  std::string certificate_pem;
  std::string key_pem;
  std::optional<WallTime> expires;
};

// Runs the plugin, unless what it last gave is still good. At the deadline its process group is killed.
Result<Credential> obtain_credential(const CredentialPlugin& plugin, Deadline deadline);

// For when the server has rejected it.
void forget_credential();

}  // namespace watchdog::kubernetes
