#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "actions/actions.h"
#include "actions/restart_unit.h"
#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "clients/systemd.h"
#include "host/file.h"
#include "host/process.h"
#include "host/unix_socket.h"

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

// A restart of the service keeps the socket that systemd holds, even if its file is gone. A socket that works
// is left alone, since containers may have its file mounted.
std::vector<std::string> find_broken_sockets(Systemd& systemd, const RestartRequest& request) {
  std::vector<std::string> broken;
  for (const std::string& socket : systemd.names(request.unit, "TriggeredBy")) {
    if (!socket.ends_with(".socket") || systemd.flag(socket, "RefuseManualStart") ||
        systemd.flag(socket, "RefuseManualStop") || systemd.text(socket, "Unit", "LoadState") != "loaded") {
      continue;
    }
    const std::string state = systemd.text(socket, "Unit", "ActiveState");
    const auto is_lost = [&request](const std::string& path) {
      // With no process, a connection would start one.
      if (request.main.pid == 0) return !exists(path);
      const Result<Fd> connection = connect_unix(path, Deadline(0s));
      return connection.failed_with(ErrorKind::not_found) || connection.failed_with(ErrorKind::refused);
    };
    if (state == "failed" ||
        (state == "active" && std::ranges::any_of(systemd.stream_paths(socket), is_lost)))
      broken.push_back(socket);
  }
  return broken;
}

// Returns the socket on which the service's result arrives.
Result<Fd> start_restart_service(Systemd& systemd, const RestartPlan& plan) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) < 0)
    return errno_error("socketpair");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  std::vector<std::string> command = to_arguments(plan);
  command.insert(command.begin(), {read_proc_link(getpid(), "exe"), std::string(restart_command)});
  const std::string& unit = plan.request.unit;
  systemd.start_transient({.name = restart_service_of(unit),
                           .description = cat("Restart of ", unit, " by runtime-watchdog"),
                           .command = std::move(command),
                           .part_of = unit,
                           .output = theirs.get()});
  if (systemd.failure()) return *systemd.failure();
  return ours;
}

}  // namespace

Result<ActionReply> restart(const RestartRequest& request, Deadline deadline) {
  Systemd systemd(deadline);
  const std::vector<std::string> sockets = find_broken_sockets(systemd, request);
  const Result<UnitState> unit = read_unit(systemd, request.unit);
  if (!unit) return unit.error();
  if (const std::string change = what_has_changed(request, *unit); !change.empty()) {
    return Error{ErrorKind::unavailable, cat(request.unit, " ", change, " meanwhile, and is left alone")};
  }
  const Result<Fd> output = start_restart_service(systemd, {request, sockets, unit->tied});
  if (!output) return output.error();

  const Result<std::string> received =
      receive_some(output->get(), 4096, deadline.at_most(deadline.left() - 2s));
  const std::string line(trim(received.value_or("")));
  if (line.starts_with(restart_succeeded)) return ActionReply{line.substr(restart_succeeded.size())};
  if (!line.empty()) return Error{ErrorKind::failed, line};

  // A job of the operator's ends the service before it has a result.
  Systemd afterwards(deadline);
  const std::string service = restart_service_of(request.unit);
  const Result<UnitState> now = read_unit(afterwards, request.unit);
  if (now && afterwards.text(service, "Unit", "ActiveState") == "inactive" &&
      !what_has_changed(request, *now).empty())
    return ActionReply{cat(request.unit, " got another job meanwhile, which decides")};
  return Error{ErrorKind::failed, cat(service, " has given no result; read `journalctl -u ", service, "`")};
}

}  // namespace watchdog
