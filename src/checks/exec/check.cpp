#include "checks/exec/checks.h"
#include "checks/exec/keys.h"
#include "checks/exec/reasons.h"
#include "engine/modules.h"

namespace watchdog {

void add_exec_module(Modules& modules) {
  modules.checks.push_back(exec::make_canary_check());
  modules.checks.push_back(exec::make_error_rate_check());

  namespace own = exec::keys;
  modules.keys.insert(modules.keys.end(),
                      {own::container, own::pod, own::pod_namespace, own::label, own::command, own::period,
                       own::timeout, own::failure_threshold, own::concurrency, own::common_cause,
                       own::error_count, own::error_window, own::journal_period});
  modules.add(reasons::of_exec);
}

}  // namespace watchdog
