#include "actions/restart_unit.h"

#include <sysexits.h>

#include <csignal>
#include <cstdio>
#include <optional>

#include "actions/actions.h"
#include "base/text.h"
#include "clients/systemd.h"
#include "host/process.h"

namespace watchdog {
namespace {

// A job in this mode is not passed on to the units that have Requires= or PartOf= on its unit.
constexpr const char* only_this_unit = "ignore-requirements";

std::optional<RestartPlan> parse_plan(const std::vector<std::string>& arguments) {
  RestartPlan plan;
  for (const std::string& argument : arguments) {
    const std::vector<std::string_view> parts = split(argument, "=/");
    if (parts.size() < 2) return std::nullopt;
    const std::int64_t number = parse_integer(parts[1]).value_or(0);
    const ProcessId process{static_cast<int>(number),
                            static_cast<std::uint64_t>(parse_integer(parts.back()).value_or(0))};
    if (parts[0] == "unit") plan.request.unit = parts[1];
    if (parts[0] == "grace-usec") plan.request.term_grace = Duration(number);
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
  if (wait_for_exit(request.main, Deadline(request.term_grace)))
    return cat("pid ", request.main.pid, " ended on TERM");
  const Result<Done> killed = send_signal(request.main, SIGKILL);
  if (!killed && !killed.failed_with(ErrorKind::not_found)) return killed.error();
  return cat("pid ", request.main.pid, " ignored TERM for ", request.term_grace, " and got KILL");
}

// The caller looks at systemd.failure() first.
Result<std::string> carry_out(const RestartPlan& plan, Systemd& systemd, Deadline deadline) {
  const RestartRequest& request = plan.request;
  // Clears the start limit. It comes first, so that nothing is killed unless systemd answers.
  systemd.reset_failed(request.unit);
  if (systemd.failure()) return *systemd.failure();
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

}  // namespace

std::vector<std::string> to_arguments(const RestartPlan& plan) {
  const RestartRequest& request = plan.request;
  std::vector<std::string> words{cat("unit=", request.unit), cat("grace-usec=", request.term_grace.count()),
                                 cat("main=", request.main.pid, '/', request.main.start_ticks)};
  for (const ProcessId shim : request.kill_first)
    words.push_back(cat("shim=", shim.pid, '/', shim.start_ticks));
  for (const std::string& socket : plan.sockets) words.push_back(cat("socket=", socket));
  for (const std::string& tied : plan.tied) words.push_back(cat("tied=", tied));
  return words;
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
