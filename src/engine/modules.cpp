#include "engine/modules.h"

#include "engine/keys.h"

namespace watchdog {

Modules all_modules() {
  Modules modules{.keys = keys::common()};
  add_daemon_module(modules);
  add_tasks_module(modules);
  add_exec_module(modules);
  add_mounts_module(modules);
  add_cluster_module(modules);
  add_resources_module(modules);
  add_metrics_module(modules);
  return modules;
}

}  // namespace watchdog
