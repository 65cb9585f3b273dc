#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/result.h"

namespace watchdog::mounts {

// Runs `work` on a thread of its own that has entered the mount namespace `id`, which `file` must refer to.
// The namespace is let go on return. `work` gets a descriptor of our own /proc, as paths now lead elsewhere.
Result<Done> run_inside(const std::string& file, std::uint64_t id,
                        const std::function<Result<Done>(int proc)>& work);

}  // namespace watchdog::mounts
