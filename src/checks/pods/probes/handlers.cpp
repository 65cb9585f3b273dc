#include "host/handlers.h"

#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "host/file.h"

namespace watchdog {

void add_pods_handlers(Handlers& handlers) {
  using namespace pods;
  handlers.add<ClusterProbe>(view_cluster);
  handlers.add<StopWatching>(stop_watching);
  handlers.add<PodFoldersProbe>(read_pod_folders);
  handlers.add<BlockedProcessProbe>(find_blocked_processes);

  const std::string path = cat(state_folder, "/cluster.json");
  handlers.add<LoadMemory>([path](const LoadMemory&, Deadline) { return load_memory(path); });
  handlers.add<SaveMemory>(
      [path](const SaveMemory& request, Deadline) { return save_memory(path, request.memory); });
}

}  // namespace watchdog
