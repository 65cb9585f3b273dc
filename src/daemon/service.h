#pragma once

#include "policy/load.h"

namespace watchdog {

struct ServiceOptions {
  PolicySource source;
  bool dry_run = false;
};

// Runs until SIGTERM or SIGINT, and returns the exit code.
Result<int> run_service(const ServiceOptions& options, const LoadedPolicy& policy);

}  // namespace watchdog
