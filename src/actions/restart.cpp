#include <sys/socket.h>
#include <sysexits.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

#include "actions/actions.h"
#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "clients/systemd.h"
#include "host/file.h"
#include "host/process.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace {

// A job in this mode is not passed on to the units that have Requires= or PartOf= on its unit.
constexpr const char* only_this_unit = "ignore-requirements";

// The service prints one line: this and what it did, or else the error.
constexpr std::string_view restart_succeeded = "ok: ";

struct RestartPlan {
  RestartRequest request;
  std::vector<std::string> sockets;  // Socket units that have to listen anew before the start.
  std::vector<std::string> tied;     // Units that systemd stops along with it.
  Time begin_by = Time::max();       // After this, the watchdog has recorded the restart as failed.
};

// Plain KEY=VALUE words, since an upgrade may have replaced the binary that reads them.
std::vector<std::string> to_arguments(const RestartPlan& plan) {
  const RestartRequest& request = plan.request;
  std::vector<std::string> words{cat("unit=", request.unit), cat("grace-usec=", request.term_grace.count()),
                                 cat("stopped-grace-usec=", request.stopped_grace.count()),
                                 cat("main=", request.main.pid, '/', request.main.start_ticks),
                                 cat("begin-by=", plan.begin_by.time_since_epoch().count())};
  if (!request.containerd.root.empty()) {
    words.push_back("containerd-root=" + request.containerd.root);
    words.push_back("containerd-state=" + request.containerd.state);
  }
  for (const ProcessId shim : request.kill_first)
    words.push_back(cat("shim=", shim.pid, '/', shim.start_ticks));
  for (const std::string& socket : plan.sockets) words.push_back(cat("socket=", socket));
  for (const std::string& tied : plan.tied) words.push_back(cat("tied=", tied));
  return words;
}

std::optional<RestartPlan> parse_plan(const std::vector<std::string>& arguments) {
  RestartPlan plan;
  for (const std::string& argument : arguments) {
    const std::vector<std::string_view> parts = split(argument, "=/");
    if (parts.size() < 2) return std::nullopt;
    const std::string value = argument.substr(argument.find('=') + 1);
    const std::int64_t number = parse_integer(parts[1]).value_or(0);
    const ProcessId process{static_cast<int>(number),
                            static_cast<std::uint64_t>(parse_integer(parts.back()).value_or(0))};
    if (parts[0] == "unit") plan.request.unit = parts[1];
    if (parts[0] == "grace-usec") plan.request.term_grace = Duration(number);
    if (parts[0] == "stopped-grace-usec") plan.request.stopped_grace = Duration(number);
    if (parts[0] == "begin-by") plan.begin_by = Time(Duration(number));
    if (parts[0] == "containerd-root") plan.request.containerd.root = value;
    if (parts[0] == "containerd-state") plan.request.containerd.state = value;
    if (parts[0] == "main") plan.request.main = process;
    if (parts[0] == "shim") plan.request.kill_first.push_back(process);
    if (parts[0] == "socket") plan.sockets.emplace_back(parts[1]);
    if (parts[0] == "tied") plan.tied.emplace_back(parts[1]);
  }
  return plan.request.unit.empty() ? std::nullopt : std::optional(plan);
}

// systemd's own stop would send SIGCONT too, wait out TimeoutStopSec, and run ExecStop against a wedged
// daemon.
Result<std::string> end_main_process(const RestartRequest& request) {
  if (request.main.pid == 0) return std::string("it had no process");
  const Result<Done> asked = send_signal(request.main, SIGTERM);
  if (asked.failed_with(ErrorKind::not_found)) return asked.error().message;
  if (!asked) return asked.error();
  Duration grace = request.stopped_grace;
  const bool ended = wait_for_exit(request.main, Deadline(grace));
  if (read_process_stat(request.main.pid).value_or({}).state != 'T') grace = request.term_grace;
  if (ended || wait_for_exit(request.main, Deadline(grace - request.stopped_grace)))
    return cat("pid ", request.main.pid, " ended on TERM");
  save_exit_codes(request.containerd);  // Those of the grace period.
  const Result<Done> killed = send_signal(request.main, SIGKILL);
  if (!killed && !killed.failed_with(ErrorKind::not_found)) return killed.error();
  return cat("pid ", request.main.pid, " ignored TERM for ", grace, " and got KILL");
}

// The caller checks systemd.failure() first.
Result<std::string> carry_out(const RestartPlan& plan, Systemd& systemd, Deadline deadline) {
  const RestartRequest& request = plan.request;
  // Clears the start limit. It comes first, so that nothing is killed unless systemd answers.
  systemd.reset_failed(request.unit);
  if (systemd.failure()) return *systemd.failure();
  save_exit_codes(request.containerd);
  // By now the daemon may have recovered, or repairs may be paused. A restart that has begun is finished.
  if (boot_time_now() > plan.begin_by && is_alive(request.main) &&
      !has_signal(request.main.pid, "ShdPnd", SIGTERM))
    return Error{ErrorKind::timeout, cat("the restart began too late, so ", request.unit, " is left alone")};
  std::vector<std::string> done;
  for (const ProcessId shim : request.kill_first) {
    const Result<ActionReply> killed = kill_process({shim}, deadline);
    if (!killed && !killed.failed_with(ErrorKind::not_found)) return killed.error();
    if (killed) done.push_back(killed->detail);
  }
  const Result<std::string> ended = end_main_process(request);
  if (!ended) return ended.error();
  done.push_back(*ended);

  // An operator's stop ends this process, through PartOf=. This covers the moment before it does.
  const std::string overtaken = cat(*ended, "; ", request.unit, " got another job meanwhile, which decides");
  if (systemd.is_stopping() || (plan.sockets.empty() && systemd.job_type(request.unit) == "stop"))
    return overtaken;
  const auto main = static_cast<int>(systemd.number(request.unit, "Service", "MainPID"));
  const bool replaced = main != 0 && main != request.main.pid;
  if (!replaced) {
    // systemd refuses to start a socket unit while its service runs.
    if (!plan.sockets.empty())
      systemd.wait_for_job(systemd.enqueue("StopUnit", request.unit, only_this_unit), deadline.at_most(10s));
    for (const std::string& socket : plan.sockets) {
      systemd.reset_failed(socket);
      systemd.enqueue("RestartUnit", socket, only_this_unit);
      done.push_back(cat("restarted ", socket));
    }
    // At once: systemd's own Restart= would wait, and take along the units that require this one.
    systemd.enqueue("RestartUnit", request.unit, only_this_unit);
  }
  if (request.main.pid != 0 && !wait_for_exit(request.main, deadline.at_most(10s)))
    return Error{ErrorKind::failed, cat(describe_process(request.main.pid), ", and cannot be killed")};
  for (const std::string& tied : plan.tied) systemd.enqueue("StartUnit", tied, "replace");
  return replaced ? overtaken : cat("restarted ", request.unit, ": ", join(done, "; "));
}

std::string what_has_changed(const RestartRequest& request, const UnitState& unit) {
  const UnitPhase phase = phase_of(unit);
  if (phase == UnitPhase::stopped || phase == UnitPhase::absent) return "has been stopped";
  if (phase == UnitPhase::starting || !unit.job.empty()) return "has a job pending";
  if (unit.main_traced) return "is under a debugger";
  if (std::string why = why_not_restartable(unit); !why.empty()) return why;
  return unit.main == request.main ? "" : "has a new main process";
}

Result<UnitState> read_unchanged_unit(Systemd& systemd, const RestartRequest& request) {
  Result<UnitState> unit = read_unit(systemd, request.unit);
  const std::string change = unit ? what_has_changed(request, *unit) : "";
  if (change.empty()) return unit;
  return Error{ErrorKind::unavailable, cat(request.unit, " ", change, " meanwhile, and is left alone")};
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

// For when systemd cannot make a transient unit, as with a full /run.
Result<ActionReply> restart_without_service(const RestartPlan& plan, Deadline deadline) {
  Systemd systemd(deadline);
  if (const Result<UnitState> unit = read_unchanged_unit(systemd, plan.request); !unit) return unit.error();
  const Result<std::string> result = carry_out(plan, systemd, deadline);
  if (systemd.failure()) return *systemd.failure();
  if (!result) return result.error();
  return ActionReply{*result};
}

}  // namespace

Result<ActionReply> restart(const RestartRequest& request, Deadline deadline) {
  Systemd systemd(deadline);
  const std::vector<std::string> sockets = find_broken_sockets(systemd, request);
  const Result<UnitState> unit = read_unchanged_unit(systemd, request);
  if (!unit) return unit.error();
  const RestartPlan plan{request, sockets, unit->tied, boot_time_now() + deadline.left() - 2s};
  const Result<Fd> output = start_restart_service(systemd, plan);
  if (!output) return restart_without_service(plan, deadline);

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

int run_restart_command(const std::vector<std::string>& arguments) {
  const std::optional<RestartPlan> plan = parse_plan(arguments);
  if (!plan) {
    (void)std::fputs(cat(restart_command, " is only for the watchdog's own use\n").c_str(), stderr);
    return EX_USAGE;
  }
  const Deadline deadline(plan->request.term_grace + 1min);
  Systemd systemd(deadline);
  const Result<std::string> result = carry_out(*plan, systemd, deadline);
  // A `daemon-reexec` drops the connection. Failing has systemd run this again.
  if (systemd.failure()) {
    (void)std::fputs(cat(systemd.failure()->message, '\n').c_str(), stderr);
    return EX_TEMPFAIL;
  }
  const std::string line = cat(result ? cat(restart_succeeded, *result) : result.error().message, '\n');
  (void)std::fputs(line.c_str(), stderr);  // For the journal, since the watchdog may be gone.
  (void)std::fputs(line.c_str(), stdout);
  return EX_OK;
}

}  // namespace watchdog
