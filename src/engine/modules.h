#pragma once

#include "engine/reporter.h"

namespace watchdog {

// What the folders under core/ add to the engine and to the policy.
struct Modules {
  Checks checks;
  Reporters reporters;
  std::vector<Key> keys;
};

void add_daemon_module(Modules& modules);
void add_tasks_module(Modules& modules);
void add_exec_module(Modules& modules);
void add_mounts_module(Modules& modules);
void add_cluster_module(Modules& modules);
void add_resources_module(Modules& modules);
void add_metrics_module(Modules& modules);

// All of the above, and the common keys.
Modules all_modules();

}  // namespace watchdog
