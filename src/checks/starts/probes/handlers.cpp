#include "host/handlers.h"

#include "checks/registry.h"
#include "checks/starts/probes/probes.h"

void watchdog::add_starts_handlers(Handlers& handlers) {
  using namespace starts;
  handlers.add<PodScan>(scan_pods);
  handlers.add<DockerScan>(scan_docker);
  handlers.add<DockerWatch>(watch_docker);
  handlers.add<SpecList>(list_specs);
  handlers.add<LeaseScan>(scan_leases);
}
