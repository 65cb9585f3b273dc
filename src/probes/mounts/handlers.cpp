#include "worker/handlers.h"

#include <memory>

#include "probes/mounts/holders.h"
#include "probes/mounts/liveness.h"
#include "probes/mounts/surveyor.h"
#include "probes/mounts/unmount.h"

namespace watchdog {

void add_mounts_handlers(Handlers& handlers) {
  using namespace mounts;
  handlers.add<SurveyRequest>(
      [surveyor = std::make_shared<Surveyor>()](const SurveyRequest& request, Deadline deadline) {
        return surveyor->survey(request, deadline);
      });
  handlers.add<HolderSearch>(find_holders);
  handlers.add<MountProbe>([](const MountProbe& request, Deadline) { return probe_mounts(request); });
  handlers.add<UnmountRequest>([](const UnmountRequest& request, Deadline) { return unmount(request); });
}

}  // namespace watchdog
