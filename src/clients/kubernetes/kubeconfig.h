#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clients/http/http.h"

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

}  // namespace watchdog::kubernetes
