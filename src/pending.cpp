// Entry points of the modules that are not written yet.
#include "cli/command.h"
#include "core/modules.h"
#include "kubelet/settings.h"
#include "policy/load.h"
#include "worker/handlers.h"
#define WEAK(name, Type) \
  __attribute__((weak)) void name(Type&) {}
namespace watchdog {

WEAK(add_tasks_module, Modules)
WEAK(add_exec_module, Modules) WEAK(add_mounts_module, Modules) WEAK(add_cluster_module, Modules)
    WEAK(add_resources_module, Modules) WEAK(add_metrics_module, Modules) WEAK(add_bundle_handlers, Handlers)
        WEAK(add_tasks_handlers, Handlers) WEAK(add_exec_handlers, Handlers)
            WEAK(add_mounts_handlers, Handlers) WEAK(add_cluster_handlers, Handlers)
                WEAK(add_resources_handlers, Handlers) WEAK(add_metrics_handlers, Handlers)
                    WEAK(add_policy_command, Commands) WEAK(add_reserve_command, Commands)
                        WEAK(add_bundle_command, Commands) WEAK(add_cluster_commands, Commands)
}
