#include "host/handlers.h"

#include <memory>

#include "checks/mounts/probes/holders.h"
#include "checks/mounts/probes/liveness.h"
#include "checks/mounts/probes/scanner.h"
#include "checks/mounts/probes/unmount.h"

namespace watchdog {

void add_mounts_handlers(Handlers& handlers) {
  using namespace mounts;
  handlers.add<SurveyRequest>(
      [scanner = std::make_shared<NamespaceScanner>()](const SurveyRequest& request, Deadline deadline) {
        return scanner->survey(request, deadline);
      });
  handlers.add<HolderSearch>(find_holders);
  handlers.add<MountProbe>([](const MountProbe& request, Deadline) { return probe_mounts(request); });
  handlers.add<UnmountRequest>([](const UnmountRequest& request, Deadline) { return unmount(request); });
}

}  // namespace watchdog
