#pragma once

#include "base/json.h"
#include "checks/pods/requests.h"
#include "checks/stop_errors.h"
#include "host/deadline.h"

namespace watchdog::pods {

Result<ClusterView> view_cluster(const ClusterProbe& request, Deadline deadline);
Result<Done> stop_watching(const StopWatching& request, Deadline deadline);

Result<PodFoldersProbe::Reply> read_pod_folders(const PodFoldersProbe& request, Deadline deadline);
Result<BlockedProcessProbe::Reply> find_blocked_processes(const BlockedProcessProbe& request,
                                                          Deadline deadline);

Result<FailedStopsProbe::Reply> read_failed_stops(const FailedStopsProbe& request, Deadline deadline);
Result<StopErrorsProbe::Reply> read_stop_errors(const StopErrorsProbe& request, Deadline deadline);
// Reads a line of the kubelet or of a runtime. Leaves `daemon` empty.
std::optional<StopError> parse_stop_error(std::string_view line);

Result<Memory> load_memory(const std::string& path);
Result<Done> save_memory(const std::string& path, const Memory& memory);

Pause read_pause(std::string_view value);
ApiNode parse_node(const Json& object, std::string_view pause_annotation);
PodStatus parse_pod_status(const Json& pod);
std::string pods_of_node(std::string_view node_name);  // The path and query of their list.

}  // namespace watchdog::pods
