#pragma once

#include "checks/attribution.h"

namespace watchdog {

// A process's unit, container and pod, by its cgroup. The pid and the name are left empty.
Attribution read_owner(int pid);
// With its pid and its name. Its arguments are left out, since any of them may be a secret.
Attribution attribute_process(int pid);

}  // namespace watchdog
