#pragma once

#include "base/json.h"
#include "checks/kubelet/healthz.h"
#include "checks/kubelet/lease.h"
#include "checks/kubelet/pleg.h"
#include "checks/kubelet/unit_watch.h"
#include "host/deadline.h"

namespace watchdog::kubelet {

Result<HealthzReply> probe_healthz(const HealthzProbe& request, Deadline deadline);
Result<Duration> probe_relist(const RelistProbe& request, Deadline deadline);
Result<UnitHistory> read_history(const HistoryProbe& request, Deadline deadline);
Result<Lease> probe_lease(const LeaseProbe& request, Deadline deadline);
Result<Lease> parse_lease(const Json& object);
// The lines of /healthz that have the form "[-]syncloop failed: reason withheld".
std::string failed_parts(std::string_view body);

}  // namespace watchdog::kubelet
