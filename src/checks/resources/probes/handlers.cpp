#include "host/handlers.h"

#include "base/text.h"
#include "checks/resources/probes/probes.h"
#include "host/file.h"
#include "kubelet/reservations.h"

namespace watchdog::resources {

constexpr std::string_view history_file = "/usage-history";

Result<History> read_history(const std::string& folder) {
  const std::string path = cat(folder, history_file);
  const Result<std::string> text = read_file(path);
  if (text.failed_with(ErrorKind::not_found)) return History{};
  if (!text) return text.error();
  Result<History> history = parse_history(*text);
  if (!history) return invalid(cat(path, ": ", history.error().message));
  return history;
}

Result<std::string> append_history(const std::string& folder, const AppendHistoryRequest& request) {
  const std::string path = cat(folder, history_file);
  Result<History> history = read_history(folder);
  std::string damage;
  if (history.failed_with(ErrorKind::invalid) || history.failed_with(ErrorKind::too_large)) {
    const Result<std::string> moved = set_aside(path);
    if (!moved) return moved.error();
    damage = cat(history.error().message, "; it is kept as ", *moved);
    history = History{};
  }
  if (!history) return history.error();
  append(*history, request.entry, request.step);
  if (const auto made = make_folder(folder, 0700); !made) return made.error();
  if (const auto written = write_atomically(path, format_history(*history)); !written) {
    return written.error();
  }
  return damage;
}

}  // namespace watchdog::resources

namespace watchdog {

void add_resources_handlers(Handlers& handlers) {
  using namespace resources;
  handlers.add<UsageRequest>(&measure_usage);
  handlers.add<WaitsRequest>(&watch_waits);
  handlers.add<ConsumersRequest>(&find_consumers);
  handlers.add<InotifyRequest>(&count_inotify);
  handlers.add<DisksRequest>(&measure_disks);
  handlers.add<HoldersRequest>(&find_holders);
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
