#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <thread>

#include "base/text.h"
#include "checks/list/unit.h"
#include "cli/command.h"
#include "cli/drill.h"
#include "clients/systemd.h"
#include "host/fd.h"
#include "host/process.h"

namespace watchdog {
namespace {

constexpr Duration systemd_timeout = 20s;
constexpr Duration poll_period = 50ms;
// The watchdog takes a silent daemon for a drill only while the service runs, so that outlasts the silence.
constexpr Duration time_to_answer = 2s;

}  // namespace

bool is_frozen(ProcessId daemon) {
  const Result<ProcessStat> stat = read_process_stat(daemon.pid);
  return stat && stat->id == daemon && stat->state == 'T';
}

Result<Done> freeze_for_drill(const std::string& unit, ProcessId daemon, Duration limit) {
  const Result<ProcessStat> self = read_process_stat(getpid());
  if (!self) return self.error();
  const Fd no_output(open("/dev/null", O_WRONLY | O_CLOEXEC));
  const Deadline deadline(systemd_timeout);
  Systemd systemd(deadline);
  systemd.start_transient(
      {.name = std::string(drill_service),
       .description = cat("Drill of ", unit, " by runtime-watchdog"),
       .command = {read_proc_link(getpid(), "exe"), std::string(freeze_command), cat(daemon.pid),
                   cat(daemon.start_ticks), cat(self->id.pid), cat(self->id.start_ticks),
                   cat((boot_time_now() + limit).time_since_epoch().count())},
       .part_of = unit,
       .output = no_output.get(),
       .time_limit = limit});
  if (systemd.failure()) return *systemd.failure();
  for (; !deadline.passed(); std::this_thread::sleep_for(poll_period)) {
    if (is_frozen(daemon)) return Done{};
  }
  end_freeze(daemon);
  return Error{ErrorKind::timeout,
               cat("pid ", daemon.pid, " did not stop; read `journalctl -u ", drill_service, "`")};
}

void end_freeze(ProcessId daemon) {
  (void)send_signal(daemon, SIGCONT);
  const Deadline deadline(systemd_timeout);
  Systemd systemd(deadline);
  systemd.wait_for_job(systemd.enqueue("StopUnit", std::string(drill_service), "replace"), deadline);
}

int run_freeze_command(const std::vector<std::string>& arguments) {
  if (arguments.size() != 5)
    return fail(exit_code::usage, cat(freeze_command, " is only for the watchdog's own use"));
  const auto number = [&arguments](std::size_t index) { return parse_integer(arguments[index]).value_or(0); };
  const ProcessId daemon{static_cast<int>(number(0)), static_cast<std::uint64_t>(number(1))};
  const ProcessId drill{static_cast<int>(number(2)), static_cast<std::uint64_t>(number(3))};
  const Time until{Duration(number(4))};
  const auto is_wanted = [&] { return boot_time_now() < until && is_alive(drill) && is_alive(daemon); };

  sigset_t endings;
  sigemptyset(&endings);
  for (const int ending : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&endings, ending);
  sigprocmask(SIG_BLOCK, &endings, nullptr);
  const timespec period{.tv_sec = 0, .tv_nsec = std::chrono::nanoseconds(poll_period).count()};
  if (is_wanted() && send_signal(daemon, SIGSTOP)) {
    for (bool was_frozen = false; is_wanted() && sigtimedwait(&endings, nullptr, &period) < 0;) {
      // Once someone else has continued the daemon, its next silence is no drill.
      const bool frozen = is_frozen(daemon);
      if (was_frozen && !frozen) break;
      was_frozen = frozen;
    }
  }

  const Result<Done> thawed = send_signal(daemon, SIGCONT);
  if (thawed && is_alive(daemon)) std::this_thread::sleep_for(time_to_answer);
  // Failing has systemd run this again.
  if (!thawed && !thawed.failed_with(ErrorKind::not_found))
    return fail(exit_code::problem, thawed.error().message);
  return exit_code::ok;
}

}  // namespace watchdog
