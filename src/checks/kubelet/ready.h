#pragma once

#include "engine/check.h"

namespace watchdog::kubelet {

// Finds NodeNotReady and NodeFlapping. It must report after the other parts of the kubelet check.
std::unique_ptr<Check> make_ready_check();

}  // namespace watchdog::kubelet
