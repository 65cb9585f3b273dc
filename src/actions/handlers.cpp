// The steps of an escalation, and the table of all actions.
#include "host/handlers.h"

#include <thread>

#include "actions/actions.h"
#include "base/text.h"
#include "clients/systemd.h"
#include "host/file.h"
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

// Starts the unit, and waits a few seconds to learn how it ends.
Result<ActionReply> run_unit(const StartUnitRequest& request, Deadline deadline) {
  const std::string& unit = request.unit;
  const Deadline waiting(deadline.left() * 2 / 3);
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

Result<ActionReply> reboot(const RebootRequest& /*request*/, Deadline deadline) {
  Systemd systemd(deadline);
  if (systemd.is_stopping()) return Error{ErrorKind::failed, "the node is shutting down"};
  systemd.enqueue("StartUnit", "reboot.target", "replace-irreversibly");
  if (systemd.failure()) return *systemd.failure();
  return ActionReply{"asked systemd to start reboot.target"};
}

Result<ActionReply> notify(const NotifyRequest& request, Deadline deadline) {
  Systemd systemd(deadline);
  const std::vector<std::string> units = systemd.names("self", "OnFailure");
  std::vector<std::string> startable;
  for (const std::string& unit : units) {
    // A unit with RemainAfterExit=yes is never started a second time.
    if (systemd.text(unit, "Unit", "LoadState") != "loaded" ||
        systemd.text(unit, "Unit", "SubState") == "exited")
      continue;
    const bool has_job = !systemd.job_type(unit).empty();
    const std::string state = systemd.text(unit, "Unit", "ActiveState");
    if (systemd.failure()) break;
    if (state == "active" && !unit.ends_with(".service")) continue;
    if (has_job || (state != "inactive" && state != "failed"))
      return Error{ErrorKind::unavailable, cat(unit, " is still running")};
    startable.push_back(unit);
  }
  if (systemd.failure()) return Error{ErrorKind::unavailable, systemd.failure()->message};
  if (!units.empty() && startable.empty())
    return Error{ErrorKind::failed,
                 cat("systemd would not start ", join(units, ", "), ", which is missing or stays active")};

  std::string lines;
  for (const std::string& summary : request.summaries) lines += printable(summary) + "\n";
  const Result<Done> written = write_atomically(cat(run_folder, "/escalation"), lines);
  if (!written) return written.error();
  return ActionReply{units.empty() ? "handed to systemd; our unit has no OnFailure="
                                   : cat("handed to systemd, for ", join(startable, ", "))};
}

}  // namespace

void add_action_handlers(Handlers& handlers) {
  handlers.add<DumpRequest>(dump);
  handlers.add<KillRequest>(kill_process);
  handlers.add<RestartRequest>(restart);
  handlers.add<StartUnitRequest>(run_unit);
  handlers.add<RebootRequest>(reboot);
  handlers.add<NotifyRequest>(notify);
  handlers.add<SentinelRequest>(
      [](const SentinelRequest& request, Deadline /*deadline*/) -> Result<ActionReply> {
        if (exists(request.path)) return ActionReply{cat(request.path, " was there already")};
        const Result<Done> written =
            write_atomically(request.path, cat("runtime-watchdog: ", printable(request.summary), "\n"), 0644);
        if (!written) return written.error();
        return ActionReply{cat("wrote ", request.path)};
      });
}

}  // namespace watchdog
