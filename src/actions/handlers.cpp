#include "worker/handlers.h"

#include "actions/actions.h"
#include "base/text.h"
#include "clients/systemd.h"
#include "core/response/requests.h"
#include "host/file.h"

namespace watchdog {
namespace {

Result<ActionReply> start_unit(const std::string& unit, const char* mode, Deadline deadline) {
  Systemd systemd(deadline);
  if (systemd.is_stopping()) return Error{ErrorKind::failed, "the node is shutting down"};
  systemd.enqueue("StartUnit", unit, mode);
  if (systemd.failure()) return *systemd.failure();
  return ActionReply{cat("asked systemd to start ", unit)};
}

Result<ActionReply> leave_note(const std::string& path, std::string_view text, unsigned mode) {
  const Result<Done> written = write_atomically(path, printable(text) + "\n", mode);
  if (!written) return written.error();
  return ActionReply{cat("wrote ", path)};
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
  handlers.add<NotifyRequest>([](const NotifyRequest& request, Deadline /*deadline*/) {
    return leave_note(cat(run_folder, "/escalation"), request.story, 0600);
  });
  handlers.add<SentinelRequest>(
      [](const SentinelRequest& request, Deadline /*deadline*/) -> Result<ActionReply> {
        if (exists(request.path)) return ActionReply{cat(request.path, " was there already")};
        return leave_note(request.path, cat("runtime-watchdog: ", request.story), 0644);
      });
}

}  // namespace watchdog
