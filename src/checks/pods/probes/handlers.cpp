#include "host/handlers.h"

#include "base/path.h"
#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "checks/registry.h"
#include "clients/kubernetes/formats.h"
#include "host/file.h"

namespace watchdog::pods {

constexpr int format_version = 1;

Result<Memory> load_memory(const std::string& path) {
  const auto text = read_file(path);
  if (text.failed_with(ErrorKind::not_found)) return Memory{};
  if (!text) return text.error();
  const auto document = Json::parse(*text);
  if (!document) return Error{ErrorKind::invalid, cat(path, ": ", document.error().message)};
  if ((*document)["version"].integer() != format_version) {
    return Error{ErrorKind::invalid, cat(path, ": its format is not version ", format_version)};
  }
  Memory memory{.has_conditions = (*document)["has_conditions"].boolean()};
  if (const Json& pause = (*document)["pause"]; !pause.is_null()) {
    memory.pause = read_pause(pause.text());
    if (memory.pause->length)
      memory.pause->until = kubernetes::parse_timestamp((*document)["pause_until"].text());
  }
  for (const Json& stamp : (*document)["not_ready"].items()) {
    if (const auto time = kubernetes::parse_timestamp(stamp.text())) memory.not_ready.push_back(*time);
  }
  return memory;
}

Result<Done> save_memory(const std::string& path, const Memory& memory) {
  Json not_ready = Json::array();
  for (const WallTime time : memory.not_ready) not_ready.push(format_utc(time));
  Json document = Json::object().set("version", format_version).set("not_ready", not_ready);
  if (memory.has_conditions) document.set("has_conditions", true);
  if (memory.pause) document.set("pause", memory.pause->value);
  if (memory.pause && memory.pause->until) document.set("pause_until", format_utc(*memory.pause->until));
  if (auto made = make_folder(folder_of(path), 0700); !made) return made;
  return write_atomically(path, document.dump() + '\n');
}

}  // namespace watchdog::pods

void watchdog::add_pods_handlers(Handlers& handlers) {
  using namespace pods;
  handlers.add<ClusterProbe>(view_cluster);
  handlers.add<StopWatching>(stop_watching);
  handlers.add<PodFoldersProbe>(read_pod_folders);
  handlers.add<BlockedProcessProbe>(find_blocked_processes);
  handlers.add<FailedStopsProbe>(read_failed_stops);
  handlers.add<StopErrorsProbe>(read_stop_errors);

  const std::string path = cat(state_folder, "/cluster.json");
  handlers.add<LoadMemory>([path](const LoadMemory&, Deadline) { return load_memory(path); });
  handlers.add<SaveMemory>(
      [path](const SaveMemory& request, Deadline) { return save_memory(path, request.memory); });
}
