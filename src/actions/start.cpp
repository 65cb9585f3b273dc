#include <thread>

#include "actions/actions.h"
#include "base/text.h"
#include "clients/systemd.h"
#include "remediation/requests.h"

namespace watchdog {
namespace {

Error unit_failed(Systemd& systemd, const std::string& unit, const std::string& job_result) {
  std::string how = cat("its start job ended as \"", job_result, '"');
  const std::string result = unit.ends_with(".service") ? systemd.text(unit, "Service", "Result") : "";
  if (!result.empty() && result != "success") how = cat("result ", result);
  const std::uint64_t status = result == "exit-code" ? systemd.number(unit, "Service", "ExecMainStatus") : 0;
  if (status != 0) how = cat("it exited with status ", status);
  return {ErrorKind::failed, cat(unit, " failed: ", how, "; read `journalctl -u ", unit, "`")};
}

}  // namespace

Result<ActionReply> run_unit(const StartUnitRequest& request, Deadline deadline) {
  const std::string& unit = request.unit;
  const Duration max_wait = deadline.left() * 2 / 3;
  const Deadline waiting(max_wait);
  Systemd systemd(deadline);
  if (systemd.is_stopping()) return Error{ErrorKind::failed, "the node is shutting down"};
  if (systemd.text(unit, "Unit", "SubState") == "exited")
    return Error{ErrorKind::failed, cat(unit, " has RemainAfterExit= and has run before, so it did not run")};
  const std::optional<std::string> job_result =
      systemd.wait_for_job(systemd.enqueue("StartUnit", unit, "replace"), waiting);
  if (job_result && *job_result != "done") return unit_failed(systemd, unit, *job_result);

  // Except for Type=oneshot, the job is done as soon as the process runs, and its exit comes later.
  const bool service = unit.ends_with(".service");
  std::string state;
  for (;; std::this_thread::sleep_for(50ms)) {
    state = systemd.text(unit, "Unit", "SubState");
    const bool failed = job_result && service && systemd.text(unit, "Service", "Result") != "success";
    if (systemd.failure()) return *systemd.failure();
    if (failed) return unit_failed(systemd, unit, *job_result);
    if (!service || state == "dead" || state == "exited" || waiting.passed()) break;
  }
  if (state == "dead" && !job_result)
    return Error{ErrorKind::timeout, cat(unit, " has not started yet: its job waits for other units")};
  if (state == "dead" || state == "exited") return ActionReply{cat(unit, " ended with no failure")};
  return ActionReply{cat("started ", unit, "; it is still running, so its result is not known")};
}

}  // namespace watchdog
