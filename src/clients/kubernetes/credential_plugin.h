#pragma once

#include "clients/kubernetes/kubeconfig.h"
#include "engine/process_id.h"

namespace watchdog::kubernetes {

struct Credential {
  std::string token;
  std::string certificate_pem;
  std::string key_pem;
  std::optional<WallTime> expires;
};

// Plugins get the environment of this process, the kubelet, and keep it once it has ended. Until there has
// been one they get ours.
void use_environment_of(ProcessId process);

// Runs the plugin, unless what it last gave is still good. At the deadline it is killed.
Result<Credential> obtain_credential(const CredentialPlugin& plugin, Deadline deadline);

// For when the server has rejected it.
void forget_credential();

}  // namespace watchdog::kubernetes
