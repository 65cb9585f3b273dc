#pragma once

#include <optional>

#include "checks/exec/canary.h"
#include "checks/exec/requests.h"

namespace watchdog::exec {

// One canary in one container, and how it has fared.
struct Target {
  Canary canary;
  std::string runtime;
  std::string container;
  std::string container_name;
  std::string pod;
  std::string pod_uid;

  std::optional<Time> started;
  std::string not_run;            // Why there is no fresh result.
  std::optional<RunResult> last;  // Of the last run that passed or failed.
  int failures = 0;               // In a row, of any kind.
  int timeouts = 0;               // Among those failures.
  int runs_since_timeout = 0;
  int overloaded_runs = 0;  // In a row. They are late, but are not failures.
  std::optional<RunResult> last_timeout;
  std::optional<Time> failing_since;
  std::string leak;  // While it is set, the command is not run here.
  std::vector<ProcessId> left_behind;
  int zombies = 0;

  void record(const RunResult& result);

  bool is_failing() const { return failures >= canary.failure_threshold; }
  bool just_timed_out() const { return timeouts > 0 && runs_since_timeout == 0; }
  // A command that hangs on one run and fails on the next is still one that hangs.
  bool is_timing_out() const {
    return timeouts >= canary.failure_threshold && runs_since_timeout < canary.failure_threshold;
  }
  // Processes that we can see may go away; of others we will never know.
  bool is_stopped_for_good() const { return !leak.empty() && left_behind.empty(); }

  std::string place() const;  // "container app of pod default/web"
};

// What the targets of one runtime amount to.
CheckStatus status_of(const Runtime& runtime, const std::vector<const Target*>& targets);
std::vector<Finding> findings_of(const Runtime& runtime, const std::vector<const Target*>& targets,
                                 const Policy& policy);

}  // namespace watchdog::exec
