#pragma once

#include <memory>

#include "engine/check.h"

namespace watchdog::exec {

std::unique_ptr<Check> make_canary_check();      // ExecTimeout and ExecFailed
std::unique_ptr<Check> make_error_rate_check();  // ExecErrorRate

}  // namespace watchdog::exec
