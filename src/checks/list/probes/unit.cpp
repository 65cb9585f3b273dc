#include <algorithm>

#include "base/text.h"
#include "checks/list/probes/probes.h"
#include "clients/journal.h"
#include "clients/systemd.h"
#include "host/proc.h"

namespace watchdog {
namespace {

int count_other_processes(const std::string& cgroup, bool has_main) {
  if (cgroup.empty()) return 0;
  for (const char* hierarchy : {"/sys/fs/cgroup/systemd", "/sys/fs/cgroup"}) {
    const std::string path = cat(hierarchy, cgroup);
    if (exists(path + "/cgroup.procs"))
      return std::max(0, static_cast<int>(list_cgroup_pids(path).size()) - (has_main ? 1 : 0));
  }
  // Not knowing counts as some, which holds the restart.
  return 1;
}

// A stop that timed out, or that the daemon answered with an error, leaves the unit failed, just as a crash
// does. But then the unit left its active state before the process ended, and not after.
bool was_asked_to_stop(Systemd& systemd, const std::string& name, const UnitState& unit) {
  if (unit.result == "watchdog" || unit.result == "start-limit-hit") return false;
  const std::uint64_t started = systemd.number(name, "Unit", "InactiveExitTimestampMonotonic");
  const std::uint64_t exited = systemd.number(name, "Service", "ExecMainExitTimestampMonotonic");
  const std::uint64_t left_active = systemd.number(name, "Unit", "ActiveExitTimestampMonotonic");
  return left_active > started && (left_active < exited || exited == 0);
}

// Requires= and PartOf= only pass on jobs, and ours is queued so that they do not.
std::vector<std::string> find_tied_units(Systemd& systemd, const std::string& name) {
  std::vector<std::string> tied = systemd.names(name, "PropagatesStopTo");  // From systemd 249.
  systemd.forgive_unknown_property();
  for (std::string& bound : systemd.names(name, "BoundBy")) tied.push_back(std::move(bound));
  std::erase_if(tied, [&systemd](const std::string& other) {
    const std::string state = systemd.text(other, "Unit", "ActiveState");
    return state == "inactive" || state == "failed" || state == "deactivating" ||
           systemd.job_type(other) == "stop";
  });
  return tied;
}

// A package upgrade may have removed it for a moment.
std::string find_missing_program(Systemd& systemd, const std::string& name) {
  const std::vector<std::string> command = systemd.start_command(name);
  const bool missing = !command.empty() && command[0].starts_with('/') && !exists(command[0]) &&
                       systemd.text(name, "Service", "RootDirectory").empty() &&
                       systemd.text(name, "Service", "RootImage").empty();
  return missing ? command[0] : "";
}

}  // namespace

Result<UnitState> read_unit(Systemd& systemd, const std::string& name) {
  UnitState unit;
  // The job is read on both sides of the state, so that a restart cannot slip between them unseen.
  unit.job = systemd.job_type(name);
  unit.load_state = systemd.text(name, "Unit", "LoadState");
  unit.active_state = systemd.text(name, "Unit", "ActiveState");
  unit.sub_state = systemd.text(name, "Unit", "SubState");
  const auto main_pid = static_cast<int>(systemd.number(name, "Service", "MainPID"));
  if (unit.job.empty()) unit.job = systemd.job_type(name);
  // Our own restart counts as a job from its first signal on, also if it was begun before we were started.
  for (const std::string& part : systemd.names(name, "ConsistsOf")) {
    if (part != restart_service_of(name) && part != drill_service) continue;
    const std::string state = systemd.text(part, "Unit", "ActiveState");
    if (part == drill_service) {
      unit.drill = state != "inactive" && state != "failed";
    } else if (unit.job.empty() && (state == "active" || state == "activating")) {
      unit.job = "restart";
    }
  }
  unit.result = systemd.text(name, "Service", "Result");
  unit.type = systemd.text(name, "Service", "Type");
  unit.kill_mode = systemd.text(name, "Service", "KillMode");
  unit.restarts = static_cast<std::uint32_t>(systemd.number(name, "Service", "NRestarts"));
  const std::uint64_t started = systemd.number(name, "Unit", "InactiveExitTimestampMonotonic");
  unit.since_start = monotonic_now() - Duration(static_cast<Duration::rep>(started));
  unit.socket_activated = !systemd.names(name, "TriggeredBy").empty();
  unit.stop_requested = unit.active_state == "failed" && was_asked_to_stop(systemd, name, unit);
  unit.refuses_restart = systemd.flag(name, "RefuseManualStart") || systemd.flag(name, "RefuseManualStop");
  if (systemd.failure()) return *systemd.failure();
  const std::string freezer = systemd.text(name, "Unit", "FreezerState");  // From systemd 246.
  systemd.forgive_unknown_property();
  unit.frozen = !freezer.empty() && freezer != "running";
  unit.missing_program = find_missing_program(systemd, name);
  unit.tied = find_tied_units(systemd, name);
  unit.other_processes = count_other_processes(systemd.text(name, "Service", "ControlGroup"), main_pid > 0);
  unit.system_stopping = systemd.is_stopping();
  if (systemd.failure()) return *systemd.failure();

  if (main_pid > 0) {
    unit.main = read_process_stat(main_pid).value_or({.id = {main_pid, 0}}).id;
    unit.main_traced = is_traced(main_pid);
  }
  return unit;
}

Result<std::uint32_t> count_unit_failures(const UnitFailuresProbe& probe, Deadline /*deadline*/) {
  // "Failed with result ...", which systemd logs for no exit that it takes for clean.
  constexpr const char* failure = "MESSAGE_ID=d9b373ed55a64feb8242e02dbe79a49c";
  const Duration since = monotonic_now() - probe.within;
  std::uint32_t count = 0;
  const Result<Done> read = read_journal(
      {"_PID=1", failure, "UNIT=" + probe.unit},
      [&](const JournalEntry& entry) { return entry.monotonic >= since && ++count < probe.max_count; });
  if (!read) return read.error();
  return count;
}

}  // namespace watchdog
