#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace watchdog {

// Reads a Kubernetes quantity, such as 250m, 0.5Gi or 129e6, exactly. The result is in units of
// 10^-decimals, and rounded up as Kubernetes does. A negative one is an error.
Result<std::int64_t> parse_quantity(std::string_view text, int decimals = 0);

// How many CPUs a list such as "0-3,8" names.
Result<std::int64_t> count_cpus(std::string_view list);

}  // namespace watchdog
