#pragma once

#include "checks/resources/history.h"
#include "checks/resources/requests.h"
#include "host/deadline.h"

namespace watchdog::resources {

Result<Usage> measure_usage(const UsageRequest& request, Deadline deadline);
Result<Waits> watch_waits(const WaitsRequest& request, Deadline deadline);
Result<std::vector<Holder>> find_consumers(const ConsumersRequest& request, Deadline deadline);
Result<std::vector<LimitUsage>> count_inotify(const InotifyRequest& request, Deadline deadline);
Result<Disks> measure_disks(const DisksRequest& request, Deadline deadline);
Result<Holders> find_holders(const HoldersRequest& request, Deadline deadline);
Result<Holders> find_large_files(const HoldersRequest& request, Deadline deadline);
Result<Shares> add_up_storage(const StorageRequest& request, Deadline deadline);
Result<Capacity> measure_capacity(const CapacityRequest& request, Deadline deadline);

Result<History> read_history(const std::string& folder);
Result<std::string> append_history(const std::string& folder, const AppendHistoryRequest& request);

// Our unit's sandbox may hide or cover a folder, so this gives its path in the host's own view.
std::string on_host(const std::string& path);
std::int64_t count_fds(int pid);
// The node's limit on processes and threads, and the sysctl that sets it.
std::pair<std::int64_t, std::string> read_pid_limit();
// Whether any of its threads is runnable or blocked at this moment.
bool has_waiting_thread(int pid);
// Whether the kernel refuses one more inotify instance or watch.
bool is_inotify_refused();

}  // namespace watchdog::resources
