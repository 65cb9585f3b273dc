#pragma once

#include "checks/culprit.h"

namespace watchdog {

// A process's unit, container and pod, by its cgroup. The pid and the name are left empty.
Culprit read_owner(int pid);
// With its pid and its command. Of the arguments, which may hold a secret, it keeps only a first plain word.
Culprit read_culprit(int pid);

}  // namespace watchdog
