#include <algorithm>

#include "checks/list/keys.h"
#include "checks/list/list_watch.h"
#include "checks/list/reasons.h"
#include "checks/list/restart.h"
#include "engine/keys.h"
#include "engine/node_view.h"
#include "engine/repairs.h"

namespace watchdog::list {
namespace {

// How long a restart waits for discovery's full scan, should that be stuck itself.
constexpr Duration discovery_timeout = 30s;

Finding runtime_finding(const Runtime& runtime, const Reason& reason, std::string_view topic,
                        std::string message, std::string remedy) {
  Finding finding =
      make_finding(reason, cat(topic, "/", runtime.name), std::move(message), std::move(remedy));
  finding.runtime = runtime.name;
  finding.unit = runtime.unit;
  finding.pid = runtime.process.pid;
  return finding;
}

std::string read_its_log(const Runtime& runtime) {
  return runtime.unit.empty() ? cat("read the log of ", runtime.name)
                              : cat("read `journalctl -u ", runtime.unit, "`");
}

std::string describe(const std::string& name, const UnitState& unit) {
  return cat(name, " is ", unit.active_state, " (", unit.sub_state, "), result ", unit.result,
             ", KillMode=", unit.kill_mode, ", started ", unit.since_start, " ago");
}

Finding overdue_start(const Runtime& runtime, Time since, Duration taken, const std::string& detail) {
  Finding finding = runtime_finding(
      runtime, reasons::RuntimeDown, "daemon", cat(runtime.name, " has been starting for ", taken),
      cat(read_its_log(runtime), "; another restart would only begin the wait again"));
  finding.since = since;
  finding.escalate_now = "its start has outlasted StartAllowanceSec";
  finding.evidence.push_back(detail);
  if (!runtime.stuck_shims.empty())
    finding.cause = cat("an unresponsive shim blocks the start: ", runtime.stuck_shims.front().description);
  return finding;
}

GoroutineDump goroutine_dump_of(RuntimeKind kind) {
  if (kind == RuntimeKind::containerd) return GoroutineDump::containerd;
  if (kind == RuntimeKind::docker) return GoroutineDump::docker;
  return kind == RuntimeKind::crio ? GoroutineDump::crio : GoroutineDump::none;
}

// With no proposal at all, remediation would go on to the next action, which may be a reboot.
void forbid_restart_for_now(Finding& finding) {
  if (!finding.unit.empty()) finding.proposals.push_back({.action = Action::restart, .due = false});
}

}  // namespace

const Runtime* troubled_dependency(const NodeView& node, const Runtime& runtime) {
  const Runtime* lower = node.find_runtime(runtime.depends_on);
  return lower != nullptr && lower->health != Health::answering && lower->health != Health::unknown ? lower
                                                                                                    : nullptr;
}

Finding ListWatch::streak_finding(const Context& context, const Runtime& runtime) const {
  const ErrorKind kind = daemon_.last_miss.kind;
  // A streak keeps the reason that it was raised with: our own restart makes the last probes fail
  // differently.
  const bool raised = outage_ && outage_->since == daemon_.misses.since;
  const bool down = raised ? outage_->reason == reasons::RuntimeDown
                           : kind == ErrorKind::not_found || kind == ErrorKind::refused;
  const Duration silence = context.now - daemon_.misses.since;
  const std::string restart = runtime.unit.empty()
                                  ? cat("restart ", runtime.name)
                                  : cat("restart ", runtime.unit, ", if that is safe for its containers");
  Finding finding =
      down ? runtime_finding(runtime, reasons::RuntimeDown, "daemon",
                             cat(runtime.name, " takes no connection at ", runtime.endpoint.socket),
                             cat(read_its_log(runtime), ", then ", restart))
           : runtime_finding(runtime, reasons::RuntimeUnresponsive, "daemon",
                             cat(runtime.name, " has not answered a list of its containers for ", silence),
                             restart);
  // Discovery may see the restarted daemon before the unit has been read again.
  if (raised && runtime.own_main_process) finding.pid = outage_->pid;
  finding.path = runtime.endpoint.socket;
  finding.since = daemon_.misses.since;
  finding.evidence.push_back(cat(count_of(static_cast<std::size_t>(daemon_.misses.count), "list"),
                                 " in a row failed, the last with: ", daemon_.last_miss.message));
  if (daemon_.ping_passes) {
    finding.evidence.push_back(
        cat("its cheapest call, on a new connection, ", *daemon_.ping_passes ? "passes" : "fails too"));
  }
  finding.drill = unit_.reply() && unit_.reply()->drill;
  if (finding.drill) finding.cause = "this is a drill: `runtime-watchdog drill` has frozen it";
  if (daemon_.ping_passes == true) {
    if (std::string deadlock = describe_deadlock(context, runtime); !deadlock.empty())
      finding.evidence.push_back("it is deadlocked: " + deadlock);
  }
  if (const auto shortage = context.node.shortages.find(runtime.name);
      shortage != context.node.shortages.end()) {
    finding.cause = shortage->second;
    if (!finding.cause.empty()) finding.remedy = "end that shortage; a restart cannot help";
  }
  return finding;
}

bool ListWatch::is_explained_from_below(const Context& context, const Runtime& runtime) const {
  if (troubled_dependency(context.node, runtime) != nullptr) return true;
  // The runtime below may have wedged at the same moment. Its next list will tell, if there is time for one.
  const Runtime* lower = context.node.find_runtime(runtime.depends_on);
  if (lower == nullptr || context.period(context.settings(checks::list).period) > context.time_left())
    return false;
  return lower->health == Health::unknown ? daemon_.ping_passes != false
                                          : lower->listed_at < daemon_.misses.since;
}

// The finding for a streak that is long enough, or for a start that takes too long. It has no proposals.
std::optional<Finding> ListWatch::find_outage(const Context& context, const Runtime& runtime) const {
  std::optional<Finding> finding;
  if (runtime.health == Health::starting && starting_since_) {
    const Duration taken = context.now - *starting_since_;
    const bool overdue = taken > context.policy.duration(keys::start_allowance);
    if (overdue && troubled_dependency(context.node, runtime) == nullptr)
      finding = overdue_start(runtime, *starting_since_, taken, detail_);
  } else if (is_dead(context, runtime) && !is_explained_from_below(context, runtime)) {
    finding = streak_finding(context, runtime);
  }
  if (finding && daemon_.unit) finding->evidence.push_back(describe(runtime.unit, *daemon_.unit));
  return finding;
}

void ListWatch::propose_repairs(const Context& context, const Runtime& runtime,
                                std::optional<Time> discovered_at, Finding& finding) const {
  const DumpRequest dump{runtime.process, goroutine_dump_of(runtime.endpoint.kind), runtime.state_dir};
  if (runtime.process.pid != 0) finding.proposals.push_back(propose_dump(dump));
  if (runtime.unit.empty())
    finding.escalate_now = cat("no systemd service owns ", runtime.name, ", so it cannot be restarted");
  if (!daemon_.unit) return forbid_restart_for_now(finding);
  ProposedAction restart = propose_runtime_restart(context, runtime, *daemon_.unit);
  if (discovered_at < daemon_.misses.since && context.now < daemon_.misses.since + discovery_timeout)
    restart.due = false;
  if (!restart.disruptive.empty())
    finding.evidence.push_back(cat("a restart is disruptive: ", restart.disruptive));
  finding.proposals.push_back(std::move(restart));
}

void ListWatch::add_other_findings(const Context& context, const Runtime& runtime, Report& report) const {
  if (!slowness_.empty() && !outage_) {
    report.findings.push_back(
        runtime_finding(runtime, reasons::RuntimeSlow, "slow", cat(runtime.name, " is slow: ", slowness_),
                        "look for pressure on CPU, memory or disk with `runtime-watchdog reserve`"));
  }
  if (runtime.endpoint.cri == CriApi::none && must_serve_cri(context.node, runtime)) {
    report.findings.push_back(runtime_finding(
        runtime, reasons::CriUnavailable, "cri",
        cat(runtime.name, " answers at ", runtime.endpoint.socket,
            " and serves no CRI, which the kubelet needs"),
        cat("take \"cri\" out of disabled_plugins, or ", read_its_log(runtime), " for why it did not load")));
  }
  // The kubelet never reads Docker's own list, so there the limit is only ours.
  const bool docker = runtime.endpoint.kind == RuntimeKind::docker;
  if (list_too_large_ || list_bytes_ >= context.policy.number(keys::list_warning_size)) {
    Finding& finding = report.findings.emplace_back(
        runtime_finding(runtime, reasons::ListTooLarge, "size",
                        cat("the list of ", runtime.name, " is ",
                            list_too_large_ ? "over" : cat(format_bytes(list_bytes_), ", near"),
                            docker ? " the watchdog's limit of 16 MiB or a million values"
                                   : " the kubelet's limit of 16 MiB"),
                        "remove exited containers and old sandboxes; a restart does not shorten the list"));
    if (!list_too_large_) finding.severity = Severity::warning;
  }
}

void ListWatch::report(const Context& context, const Runtime& runtime, std::optional<Time> discovered_at,
                       Report& report) const {
  CheckStatus status{
      .check = checks::list, .runtime = runtime.name, .streak = daemon_.misses.count, .detail = detail_};
  status.idle = runtime.health == Health::stopped;
  if (std::optional<Finding> outage = find_outage(context, runtime)) {
    if (runtime.health == Health::failing) {
      propose_repairs(context, runtime, discovered_at, *outage);
    } else {
      forbid_restart_for_now(*outage);
    }
    report.findings.push_back(std::move(*outage));
    status.verdict = Verdict::unhealthy;
  } else if (outage_) {
    forbid_restart_for_now(report.findings.emplace_back(*outage_));
    if (status.detail.empty()) status.detail = "waiting for proof that it has recovered";
  } else if (runtime.health == Health::answering) {
    status.verdict = Verdict::healthy;
    status.latency = latency_;
  }
  if (std::ssize(crashes_) >= context.policy.number(keys::crash_count) && !status.idle) {
    report.findings.push_back(
        runtime_finding(runtime, reasons::RuntimeCrashLooping, "crashes",
                        cat(runtime.name, " has exited ", crashes_.size(), " times, and nobody asked it to"),
                        cat(read_its_log(runtime), " for the cause; a restart cannot help")));
    // An outage that cannot be probed any more must stay unknown, or it would go on to escalate.
    if (!outage_ || runtime.health != Health::unknown) status.verdict = Verdict::unhealthy;
  }
  if (!status.idle) add_other_findings(context, runtime, report);
  report.checks.push_back(std::move(status));
}

}  // namespace watchdog::list
