#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clients/http/http.h"
#include "engine/process_id.h"

namespace watchdog::kubernetes {

struct CredentialPlugin {
  std::vector<std::string> command;
  std::vector<std::string> environment;  // "NAME=value"

  bool operator==(const CredentialPlugin&) const = default;
};

// The current context of a kubeconfig, with the files that it names read in.
struct Kubeconfig {
  HttpServer server;
  std::string path_prefix;  // Of the server's URL, without a trailing slash.
  std::string token;
  std::optional<CredentialPlugin> plugin;
};

// Errors name the file and the cause, and never quote a credential.
Result<Kubeconfig> read_kubeconfig(const std::string& path);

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
