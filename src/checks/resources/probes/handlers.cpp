#include "host/handlers.h"

#include "checks/resources/probes/probes.h"
#include "host/file.h"
#include "kubelet/reservations.h"

namespace watchdog {

void add_resources_handlers(Handlers& handlers) {
  using namespace resources;
  handlers.add<UsageRequest>(&measure_usage);
  handlers.add<WaitsRequest>(&watch_waits);
  handlers.add<ConsumersRequest>(&find_consumers);
  handlers.add<InotifyRequest>(&count_inotify);
  handlers.add<DisksRequest>(&measure_disks);
  handlers.add<StorageRequest>(&add_up_storage);
  handlers.add<CapacityRequest>(&measure_capacity);
  handlers.add<ReservationsRequest>([](const ReservationsRequest& request, Deadline) {
    return read_reservations(request.arguments, request.working_dir);
  });
  handlers.add<ReadHistoryRequest>(
      [](const ReadHistoryRequest&, Deadline) { return read_history(std::string(state_folder)); });
  handlers.add<AppendHistoryRequest>([](const AppendHistoryRequest& request, Deadline) {
    return append_history(std::string(state_folder), request);
  });
}

}  // namespace watchdog
