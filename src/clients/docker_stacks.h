#pragma once

#include <string>
#include <string_view>

#include "engine/inventory.h"
#include "host/deadline.h"

// What dockerd's goroutines say about a container that is stuck.
namespace watchdog {

// Docker serves them on its socket whether or not debugging is on, so no signal is needed. Empty on failure.
std::string read_docker_stacks(const Endpoint& docker, Deadline deadline);

// Go does not record who holds a lock, nor for which container a goroutine works. So these describe the
// goroutines that are in a function which holds a container's lock, or which removes one. Empty if none is.
std::string describe_lock_holders(std::string_view stacks);
std::string describe_removals(std::string_view stacks);

}  // namespace watchdog
