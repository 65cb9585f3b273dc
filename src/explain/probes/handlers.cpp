#include "explain/probes/probes.h"

void watchdog::add_explain_handlers(Handlers& handlers) {
  using namespace explanation;
  handlers.add<PodObjectsProbe>(list_pod_objects);
  handlers.add<RecordsProbe>(read_records);
  handlers.add<ProcessesProbe>(read_processes);
}
