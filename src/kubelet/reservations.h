#pragma once

#include "base/result.h"
#include "checks/resources/amounts.h"

namespace watchdog {

// What a kubelet with these arguments reserves. What would keep it from starting is an error.
Result<resources::Reservations> read_reservations(const std::vector<std::string>& arguments,
                                                  const std::string& working_dir);

// The amount that an eviction threshold such as "100Mi" or "10%" stands for.
Result<std::int64_t> threshold_amount(std::string_view threshold, std::int64_t capacity);

}  // namespace watchdog
