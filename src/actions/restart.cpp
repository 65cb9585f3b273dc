#include <csignal>

#include "actions/actions.h"
#include "base/text.h"
#include "clients/systemd.h"
#include "host/process.h"
#include "probes/daemon/probes.h"

namespace watchdog {
namespace {

std::string what_has_changed(const RestartRequest& request, const UnitState& unit) {
  const UnitPhase phase = phase_of(unit);
  if (phase == UnitPhase::stopped || phase == UnitPhase::absent) return "has been stopped";
  if (phase == UnitPhase::starting || !unit.job.empty()) return "has a job pending";
  if (unit.main_traced) return "is under a debugger";
  if (std::string why = why_not_restartable(unit); !why.empty()) return why;
  return unit.main == request.main ? "" : "has a new main process";
}

// systemd's own stop would send SIGCONT too, wait out TimeoutStopSec, and run ExecStop against a wedged
// daemon.
Result<std::string> end_main_process(const RestartRequest& request) {
  if (request.main.pid == 0) return std::string("it had no process");
  const Result<Done> asked = send_signal(request.main, SIGTERM);
  if (!asked && !asked.failed_with(ErrorKind::not_found)) return asked.error();
  if (wait_for_exit(request.main, Deadline(request.term_grace)))
    return cat("pid ", request.main.pid, " ended on TERM");
  const Result<Done> killed = send_signal(request.main, SIGKILL);
  if (!killed && !killed.failed_with(ErrorKind::not_found)) return killed.error();
  return cat("pid ", request.main.pid, " ignored TERM for ", request.term_grace, " and got KILL");
}

}  // namespace

Result<ActionReply> restart(const RestartRequest& request, Deadline deadline) {
  Systemd systemd(deadline);
  const Result<UnitState> unit = read_unit(systemd, request.unit);
  if (!unit) return unit.error();
  if (const std::string change = what_has_changed(request, *unit); !change.empty()) {
    return Error{ErrorKind::unavailable, cat(request.unit, " ", change, " meanwhile, and is left alone")};
  }
  std::vector<std::string> done;
  for (const ProcessId shim : request.kill_first) {
    const Result<ActionReply> killed = kill_process({shim}, deadline);
    if (!killed && !killed.failed_with(ErrorKind::not_found)) return killed.error();
    if (killed) done.push_back(killed->detail);
  }
  // Clears the start limit. It comes first so that nothing delays the job once the process is gone.
  systemd.reset_failed(request.unit);
  systemd.has_had_job(request.unit);
  if (systemd.failure()) return *systemd.failure();
  const Result<std::string> ended = end_main_process(request);
  if (!ended) return ended.error();
  done.push_back(*ended);

  // A whole stop can pass during the grace, since its SIGCONT lets a frozen daemon exit at once.
  const bool overtaken =
      systemd.is_stopping() || systemd.job_type(request.unit) == "stop" ||
      (systemd.has_had_job(request.unit) &&
       !systemd.text(request.unit, "Unit", "SubState").starts_with("auto-restart") &&
       static_cast<int>(systemd.number(request.unit, "Service", "MainPID")) != request.main.pid);
  if (overtaken)
    return ActionReply{cat(*ended, "; ", request.unit, " got another job meanwhile, which decides")};
  // At once, and in this mode: systemd's own Restart= would wait, and take along the units that require it.
  systemd.enqueue("RestartUnit", request.unit, "ignore-requirements");
  if (systemd.failure()) return *systemd.failure();
  if (request.main.pid != 0 && !wait_for_exit(request.main, deadline.at_most(10s))) {
    return Error{ErrorKind::failed, cat(describe_process(request.main.pid), ", and cannot be killed")};
  }
  for (const std::string& tied : unit->tied) systemd.enqueue("StartUnit", tied, "replace");
  return ActionReply{cat("restarted ", request.unit, ": ", join(done, "; "))};
}

}  // namespace watchdog
