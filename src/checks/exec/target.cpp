#include "checks/exec/target.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "checks/common_cause.h"
#include "checks/exec/keys.h"
#include "checks/exec/reasons.h"

namespace watchdog::exec {
namespace {

constexpr int max_zombies = 100;

// The command may hold a token, so findings name its section instead.
std::string check_of(const Target& target) {
  return cat("exec check ", target.canary.name);
}

std::string stop_notice(const Target& target) {
  return cat(check_of(target), " is stopped in ", target.place(), ": ", target.leak);
}

std::string describe_timeout(const Target& target) {
  if (target.last_timeout->ending == Ending::unreachable) {
    return cat(check_of(target), " could not be started in ", target.place(), " within ",
               target.last_timeout->latency);
  }
  return cat(check_of(target), " did not finish within ", target.canary.timeout, " in ", target.place());
}

Finding finding_about(const Target& target, const Reason& reason, const RunResult& result,
                      std::string message, std::string remedy) {
  Finding finding = make_finding(reason, cat("exec/", target.canary.name, '/', target.container),
                                 std::move(message), std::move(remedy));
  finding.runtime = target.runtime;
  finding.pod = target.pod;
  finding.pod_uid = target.pod_uid;
  finding.container = target.container;
  if (target.failures.count > 0) finding.since = target.failures.since;
  if (target.failures.count > 1)
    finding.evidence.push_back(cat(target.failures.count, " runs in a row have failed"));
  if (!result.output.empty()) finding.evidence.push_back(cat("output: ", result.output));
  if (result.killed > 0) finding.evidence.push_back(cat("processes of the command killed: ", result.killed));
  if (result.ending == Ending::unreachable) finding.cause = result.detail;
  if (!target.leak.empty()) {
    if (reason == reasons::ExecTimeout) finding.message += cat("; the check is stopped there: ", target.leak);
    if (!target.left_behind.empty()) finding.pid = target.left_behind[0].pid;
    finding.remedy = target.is_stopped_permanently()
                         ? "replace the container, or change Command=; either starts the check again"
                         : "end what was left behind, which starts the check again, and use a command that "
                           "stays in its session";
  }
  return finding;
}

Finding timeout_finding(const Target& target) {
  return finding_about(target, reasons::ExecTimeout, *target.last_timeout, describe_timeout(target),
                       "look for a finding of the tasks check on this container; if there is none, the "
                       "command itself hangs, or needs a longer TimeoutSec=");
}

Finding failure_finding(const Target& target) {
  std::string message = cat(check_of(target), " failed in ", target.place(), ": ", target.last->detail);
  if (target.just_timed_out()) message = describe_timeout(target);
  if (!target.leak.empty()) message = stop_notice(target);
  return finding_about(target, reasons::ExecFailed, *target.last, std::move(message),
                       "the runtime works: mend the workload, or the check's Command=");
}

Finding overload_finding(const Target& target) {
  Finding finding =
      finding_about(target, reasons::ExecTimeout, *target.last,
                    cat(check_of(target), " is late in ", target.place(), ": ", target.last->overload),
                    "lower the load or raise the container's CPU limit, or allow a longer TimeoutSec=");
  finding.severity = Severity::warning;
  return finding;
}

Finding common_finding(const Runtime& runtime, const std::vector<Finding>& late, std::size_t containers,
                       const Policy& policy) {
  Finding finding = make_finding(
      reasons::ExecTimeout, cat("exec/", runtime.name),
      cat("exec checks time out in ", count_of(containers, "container"), " of ", runtime.name, " at once"),
      "look for what they share: the OCI runtime, a starved node, a dead mount, or the command itself");
  finding.runtime = runtime.name;
  add_victims(finding, late);
  const std::vector<Step> steps = policy.rule(reasons::ExecTimeout).actions;
  if (std::ranges::all_of(steps, [](const Step& step) { return step.action == Action::dump; })) {
    finding.escalate_now = "many containers are affected, and the policy names no repair";
  }
  return finding;
}

}  // namespace

void Target::record(const RunResult& result) {
  if (result.ending == Ending::not_running) {
    not_run = cat(place(), " is not running");
    return;
  }
  not_run.clear();
  if (result.ending == Ending::withheld) return;

  last = result;
  leak = result.leak;
  left_behind = result.left_behind;
  zombies += result.zombies;
  if (zombies >= max_zombies) {
    leak = cat("its init does not reap, and ", zombies, " of our processes remain as zombies");
    left_behind.clear();
  }
  // Such a run says nothing about the runtime or the command, so it neither adds to a streak nor ends one.
  overloaded_runs.update(!result.overload.empty(), started.value_or(Time{}));
  if (!result.overload.empty()) {
    last->detail = result.overload;
    return;
  }
  failures.update(result.ending != Ending::passed, started.value_or(Time{}));
  if (result.ending == Ending::passed) return timeouts.reset();
  ++runs_since_timeout;
  if (result.is_late()) {
    timeouts.add(failures.since);
    runs_since_timeout = 0;
    last_timeout = result;
  }
}

std::string Target::place() const {
  return cat("container ", container_name, pod.empty() ? "" : " of pod ", pod);
}

CheckStatus status_of(const Runtime& runtime, const std::vector<const Target*>& targets) {
  CheckStatus status{.check = checks::exec, .runtime = runtime.name};
  std::size_t current = 0;
  bool timing_out = false;
  for (const Target* target : targets) {
    status.streak = std::max(status.streak, target->failures.count);
    if (status.detail.empty()) status.detail = target->leak.empty() ? target->not_run : stop_notice(*target);
    if (!target->last || !target->not_run.empty()) continue;
    status.latency = std::max(status.latency.value_or(Duration{}), target->last->latency);
    timing_out = timing_out || target->is_timing_out();
    if (target->leak.empty()) ++current;
  }
  if (runtime.health != Health::answering) {
    status.detail = cat(runtime.name, " is not answering");
    status.idle = runtime.health == Health::stopped;
  } else if (timing_out || current > 0) {
    status.verdict = Verdict::healthy;
  }
  return status;
}

std::vector<Finding> findings_of(const Runtime& runtime, const std::vector<const Target*>& targets,
                                 const Policy& policy) {
  // Those that are still short of their threshold count too, or the first to reach it would stand alone.
  std::vector<Finding> late;
  std::set<std::string_view> containers;
  for (const Target* target : targets) {
    if (!target->is_timing_out() && !(target->just_timed_out() && target->leak.empty())) continue;
    late.push_back(timeout_finding(*target));
    containers.insert(target->container);
  }
  const bool common = is_common_cause(containers.size(), policy.number(keys::common_cause)) &&
                      std::ranges::any_of(targets, &Target::is_timing_out);

  std::vector<Finding> findings;
  if (common) findings.push_back(common_finding(runtime, late, containers.size(), policy));
  for (const Target* target : targets) {
    if (target->is_timing_out() && !common) {
      findings.push_back(timeout_finding(*target));
    } else if (!target->leak.empty() || (target->is_failing() && !target->is_timing_out())) {
      findings.push_back(failure_finding(*target));
    } else if (target->overloaded_runs.count >= target->canary.failure_threshold && !common) {
      findings.push_back(overload_finding(*target));
    }
  }
  return findings;
}

}  // namespace watchdog::exec
