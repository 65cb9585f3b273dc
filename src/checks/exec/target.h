#pragma once

#include <optional>

#include "checks/exec/canary.h"
#include "checks/exec/requests.h"
#include "engine/probe.h"

namespace watchdog::exec {

// One canary in one container, and its recent results.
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
  Streak failures;                // Of any kind.
  Streak timeouts;                // Those among the failures.
  int runs_since_timeout = 0;
  Streak overloaded_runs;  // They are late, but are not failures.
  std::optional<RunResult> last_timeout;
  std::string leak;  // While it is set, the command is not run here.
  std::vector<ProcessId> left_behind;
  int zombies = 0;

  void record(const RunResult& result);

  bool is_failing() const { return failures.count >= canary.failure_threshold; }
  bool just_timed_out() const { return timeouts.count > 0 && runs_since_timeout == 0; }
  // A command that hangs on one run and fails on the next is still one that hangs.
  bool is_timing_out() const {
    return timeouts.count >= canary.failure_threshold && runs_since_timeout < canary.failure_threshold;
  }
  // Processes that we can see may go away; of others we will never know.
  bool is_stopped_permanently() const { return !leak.empty() && left_behind.empty(); }

  std::string place() const;  // "container app of pod default/web"
};

// The status and the findings of one runtime, from its targets.
CheckStatus status_of(const Runtime& runtime, const std::vector<const Target*>& targets);
std::vector<Finding> findings_of(const Runtime& runtime, const std::vector<const Target*>& targets,
                                 const Policy& policy);

}  // namespace watchdog::exec
