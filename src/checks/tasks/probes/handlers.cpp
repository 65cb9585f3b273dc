#include "host/handlers.h"

#include <mutex>

#include "checks/tasks/probes/census.h"
#include "checks/tasks/probes/culprits.h"
#include "checks/tasks/probes/record_store.h"

namespace watchdog {
namespace tasks {
namespace {

Result<Census> take_census(const CensusProbe& probe, Deadline /*deadline*/) {
  static std::mutex mutex;
  static CensusTaker taker;
  const std::lock_guard lock(mutex);
  return taker.take(probe);
}

}  // namespace
}  // namespace tasks

void add_tasks_handlers(Handlers& handlers) {
  handlers.add<tasks::CensusProbe>(tasks::take_census);
  handlers.add<tasks::ShimProbe>(tasks::look_at_shims);
  handlers.add<tasks::KillHelpersRequest>(tasks::kill_helpers);
  handlers.add<tasks::KillLeakedShimRequest>(tasks::kill_leaked_shim);
  tasks::add_record_handlers(handlers);
}

}  // namespace watchdog
