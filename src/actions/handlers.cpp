#include "host/handlers.h"

#include "actions/actions.h"
#include "base/text.h"
#include "clients/systemd.h"
#include "host/file.h"
#include "remediation/requests.h"

namespace watchdog {
namespace {

Result<ActionReply> start_unit(const std::string& unit, const char* mode, Deadline deadline) {
  Systemd systemd(deadline);
  if (systemd.is_stopping()) return Error{ErrorKind::failed, "the node is shutting down"};
  systemd.enqueue("StartUnit", unit, mode);
  if (systemd.failure()) return *systemd.failure();
  return ActionReply{cat("asked systemd to start ", unit)};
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
  for (const std::string& story : request.stories) lines += printable(story) + "\n";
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
  handlers.add<RebootRequest>([](const RebootRequest& /*request*/, Deadline deadline) {
    return start_unit("reboot.target", "replace-irreversibly", deadline);
  });
  handlers.add<NotifyRequest>(notify);
  handlers.add<SentinelRequest>(
      [](const SentinelRequest& request, Deadline /*deadline*/) -> Result<ActionReply> {
        if (exists(request.path)) return ActionReply{cat(request.path, " was there already")};
        const Result<Done> written =
            write_atomically(request.path, cat("runtime-watchdog: ", printable(request.story), "\n"), 0644);
        if (!written) return written.error();
        return ActionReply{cat("wrote ", request.path)};
      });
}

}  // namespace watchdog
