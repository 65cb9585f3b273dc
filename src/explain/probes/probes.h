#pragma once

#include "base/json.h"
#include "explain/requests.h"
#include "host/handlers.h"

namespace watchdog {

void add_explain_handlers(Handlers& handlers);

namespace explanation {

PodObject parse_pod_object(const Json& pod);
Result<PodObjectsProbe::Reply> list_pod_objects(const PodObjectsProbe& request, Deadline deadline);
Result<RecordsProbe::Reply> read_records(const RecordsProbe& request, Deadline deadline);
std::vector<std::string> find_frozen_cgroups(const std::vector<std::string>& freezers);
Result<Processes> read_processes(const ProcessesProbe& request, Deadline deadline);

}  // namespace explanation
}  // namespace watchdog
