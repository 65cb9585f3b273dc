#include "host/handlers.h"

#include <algorithm>

#include "checks/exec/probes/cpu_wait.h"
#include "checks/exec/probes/journal.h"
#include "checks/exec/probes/runners.h"
#include "host/process.h"

namespace watchdog {
namespace {

// A handler that is late gets its worker killed, and with it every other job there.
Deadline with_margin(Deadline deadline) {
  return deadline.at_most(deadline.left() - 300ms);
}

Result<exec::RunResult> run_canary(const exec::RunRequest& request, Deadline deadline) {
  if (std::any_of(request.left_behind.begin(), request.left_behind.end(), is_alive)) {
    return exec::RunResult{.ending = exec::Ending::withheld};
  }
  exec::CpuWait cpu_wait(request);
  Result<exec::RunResult> result = request.endpoint.kind == RuntimeKind::docker
                                       ? exec::run_through_docker(request, with_margin(deadline))
                                       : exec::run_through_cri(request, with_margin(deadline));
  if (result && result->is_late() && cpu_wait.explains_delay()) result->overload = "it waits for CPU";
  return result;
}

}  // namespace

void add_exec_handlers(Handlers& handlers) {
  handlers.add<exec::RunRequest>(run_canary);
  handlers.add<exec::JournalRequest>(exec::read_exec_errors);
}

}  // namespace watchdog
