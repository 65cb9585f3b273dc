#pragma once

#include <map>
#include <string>

#include "checks/tasks/workload.h"

// ContainerStuckTerminating: a container that Docker cannot kill or remove.
namespace watchdog::tasks {

// For the states `removing` and `unkillable`.
Finding stuck_container(const Context& context, const Runtime& docker, const Workload& workload,
                        const RecordStatus& status);

// `dead` has Docker's error for each container whose removal has failed, by id.
void report_dead_containers(const Runtime& docker, const std::map<std::string, std::string>& dead,
                            Report& report);

}  // namespace watchdog::tasks
