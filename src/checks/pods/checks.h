#pragma once

#include "checks/pods/api_cache.h"
#include "engine/reporter.h"

namespace watchdog::cluster {

std::unique_ptr<Check> make_pods_check(std::shared_ptr<ApiCache> link);
std::unique_ptr<Check> make_kubelet_check(std::shared_ptr<ApiCache> link);
std::unique_ptr<Check> make_pleg_check(std::shared_ptr<ApiCache> link);
std::unique_ptr<Check> make_flapping_check(std::shared_ptr<ApiCache> link);
std::unique_ptr<Reporter> make_condition_reporter(std::shared_ptr<ApiCache> link);
std::unique_ptr<Reporter> make_event_reporter(std::shared_ptr<ApiCache> link);

}  // namespace watchdog::cluster
