#include <algorithm>

#include "base/text.h"
#include "checks/list/keys.h"
#include "checks/list/list_history.h"
#include "checks/list/reasons.h"
#include "checks/list/restart.h"
#include "engine/keys.h"
#include "engine/kubelet_runtime.h"
#include "engine/repairs.h"

namespace watchdog {
namespace {

// How long a restart waits for discovery's full scan, should that be stuck itself.
constexpr Duration discovery_timeout = 30s;

Finding make_runtime_finding(const Runtime& runtime, const Reason& reason, std::string_view topic,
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

Finding overdue_start(const Runtime& runtime, const ListHistory& history, Duration taken) {
  Finding finding = make_runtime_finding(
      runtime, reasons::RuntimeDown, "daemon", cat(runtime.name, " has been starting for ", taken),
      cat(read_its_log(runtime), "; another restart would only begin the wait again"));
  finding.since = history.starting_since;
  finding.escalate_now = "its start has outlasted StartAllowanceSec";
  finding.evidence.push_back(history.detail);
  if (!runtime.stuck_shims.empty()) {
    finding.cause = cat("an unresponsive shim blocks the start: ", runtime.stuck_shims.front().description);
  }
  return finding;
}

Finding missed_streak(const Context& context, const Runtime& runtime, const ListHistory& history) {
  const ErrorKind kind = history.last_miss.kind;
  // A streak keeps the reason that it was raised with: our own restart makes the last probes fail
  // differently.
  const bool raised = history.standing && history.standing->since == history.first_miss;
  const bool down = raised ? history.standing->reason == reasons::RuntimeDown
                           : kind == ErrorKind::not_found || kind == ErrorKind::refused;
  const Duration silence = context.now - history.first_miss;
  const std::string restart = runtime.unit.empty()
                                  ? cat("restart ", runtime.name)
                                  : cat("restart ", runtime.unit, ", if that is safe for its containers");
  Finding finding =
      down ? make_runtime_finding(runtime, reasons::RuntimeDown, "daemon",
                                  cat(runtime.name, " takes no connection at ", runtime.endpoint.socket),
                                  cat(read_its_log(runtime), ", then ", restart))
           : make_runtime_finding(
                 runtime, reasons::RuntimeUnresponsive, "daemon",
                 cat(runtime.name, " has not answered a list of its containers for ", silence), restart);
  finding.path = runtime.endpoint.socket;
  finding.since = history.first_miss;
  finding.evidence.push_back(cat(count_of(static_cast<std::size_t>(history.streak), "list"),
                                 " in a row failed, the last with: ", history.last_miss.message));
  if (history.ping_passes) {
    finding.evidence.push_back(
        cat("its cheapest call, on a new connection, ", *history.ping_passes ? "passes" : "fails too"));
  }
  if (const auto shortage = context.node.shortages.find(runtime.name);
      shortage != context.node.shortages.end()) {
    finding.cause = shortage->second;
    if (!finding.cause.empty()) finding.remedy = "end that shortage; a restart cannot help";
  }
  return finding;
}

bool is_explained_from_below(const Context& context, const Runtime& runtime, const ListHistory& history) {
  if (troubled_dependency(context.node, runtime) != nullptr) return true;
  const Runtime* lower = context.node.find_runtime(runtime.depends_on);
  if (lower == nullptr || context.once) return false;
  if (lower->health == Health::unknown) return history.ping_passes != false;
  // The runtime below may have wedged at the same moment, and not have missed yet.
  return lower->listed_at < history.first_miss;
}

GoroutineDump goroutine_dump_of(RuntimeKind kind) {
  if (kind == RuntimeKind::containerd) return GoroutineDump::containerd;
  if (kind == RuntimeKind::docker) return GoroutineDump::docker;
  return kind == RuntimeKind::crio ? GoroutineDump::crio : GoroutineDump::none;
}

// With no offer at all, remediation would go on to the next action, which may be a reboot.
void forbid_restart_for_now(Finding& finding) {
  if (!finding.unit.empty()) finding.proposals.push_back({.action = Action::restart, .due = false});
}

void add_offers(const Context& context, const Runtime& runtime, const ListHistory& history,
                std::optional<Time> discovered_at, Finding& finding) {
  if (runtime.process.pid != 0) {
    finding.proposals.push_back(
        propose_dump({runtime.process, goroutine_dump_of(runtime.endpoint.kind), runtime.state_dir}));
  }
  if (runtime.unit.empty())
    finding.escalate_now = cat("no systemd service owns ", runtime.name, ", so it cannot be restarted");
  if (!history.unit) return forbid_restart_for_now(finding);
  ProposedAction restart = propose_runtime_restart(context, runtime, *history.unit);
  if (discovered_at < history.first_miss && context.now < history.first_miss + discovery_timeout)
    restart.due = false;
  if (!restart.disruptive.empty())
    finding.evidence.push_back(cat("a restart is disruptive: ", restart.disruptive));
  finding.proposals.push_back(std::move(restart));
}

void add_lesser_findings(const Context& context, const Runtime& runtime, const ListHistory& history,
                         Report& report) {
  const Policy& policy = context.policy;
  if (static_cast<std::int64_t>(history.crashes) >= policy.number(keys::crash_count)) {
    report.findings.push_back(make_runtime_finding(
        runtime, reasons::RuntimeCrashLooping, "crashes",
        cat(runtime.name, " has exited ", history.crashes, " times, and nobody asked it to"),
        cat(read_its_log(runtime), " for the cause; a restart cannot help")));
  }
  if (!history.slowness.empty() && !history.standing) {
    report.findings.push_back(make_runtime_finding(
        runtime, reasons::RuntimeSlow, "slow", cat(runtime.name, " is slow: ", history.slowness),
        "look for pressure on CPU, memory or disk with `runtime-watchdog reserve`"));
  }
  if (runtime.endpoint.cri == CriApi::none && must_serve_cri(context.node, runtime)) {
    report.findings.push_back(make_runtime_finding(
        runtime, reasons::CriUnavailable, "cri",
        cat(runtime.name, " answers at ", runtime.endpoint.socket,
            " and serves no CRI, which the kubelet needs"),
        cat("take \"cri\" out of disabled_plugins, or ", read_its_log(runtime), " for why it did not load")));
  }
  // The kubelet never reads Docker's own list, so there the limit is only ours.
  const bool docker = runtime.endpoint.kind == RuntimeKind::docker;
  if (history.list_too_large || history.list_bytes >= policy.number(keys::list_warning_size)) {
    Finding& finding = report.findings.emplace_back(make_runtime_finding(
        runtime, reasons::ListTooLarge, "size",
        cat("the list of ", runtime.name, " is ",
            history.list_too_large ? "over" : cat(format_bytes(history.list_bytes), ", near"),
            docker ? " the watchdog's limit of 16 MiB or a million values"
                   : " the kubelet's limit of 16 MiB"),
        "remove exited containers and old sandboxes; a restart does not shorten the list"));
    if (!history.list_too_large) finding.severity = Severity::warning;
  }
}

}  // namespace

const Runtime* troubled_dependency(const NodeView& node, const Runtime& runtime) {
  const Runtime* lower = node.find_runtime(runtime.depends_on);
  return lower != nullptr && lower->health != Health::answering && lower->health != Health::unknown ? lower
                                                                                                    : nullptr;
}

std::optional<Finding> diagnose_outage(const Context& context, const Runtime& runtime,
                                       const ListHistory& history) {
  std::optional<Finding> finding;
  if (runtime.health == Health::starting && history.starting_since) {
    const Duration taken = context.now - *history.starting_since;
    const bool overdue = taken > context.policy.duration(keys::start_allowance);
    if (overdue && troubled_dependency(context.node, runtime) == nullptr)
      finding = overdue_start(runtime, history, taken);
  } else if (runtime.health == Health::failing &&
             history.streak >= context.settings(checks::list).failure_threshold) {
    const bool waited_long_enough =
        context.now >= history.first_miss + context.policy.duration(keys::patience);
    if ((context.once || history.ping_passes == false || waited_long_enough) &&
        !is_explained_from_below(context, runtime, history)) {
      finding = missed_streak(context, runtime, history);
    }
  }
  if (finding && history.unit) finding->evidence.push_back(describe(runtime.unit, *history.unit));
  return finding;
}

void report_runtime(const Context& context, const Runtime& runtime, const ListHistory& history,
                    std::optional<Time> discovered_at, Report& report) {
  CheckStatus status{
      .check = checks::list, .runtime = runtime.name, .streak = history.streak, .detail = history.detail};
  status.idle = runtime.health == Health::stopped;
  if (std::optional<Finding> outage = diagnose_outage(context, runtime, history)) {
    if (runtime.health == Health::failing) {
      add_offers(context, runtime, history, discovered_at, *outage);
    } else {
      forbid_restart_for_now(*outage);
    }
    report.findings.push_back(std::move(*outage));
    status.verdict = Verdict::unhealthy;
  } else if (history.standing) {
    forbid_restart_for_now(report.findings.emplace_back(*history.standing));
    if (status.detail.empty()) status.detail = "waiting for proof that it has recovered";
  } else if (runtime.health == Health::answering) {
    status.verdict = Verdict::healthy;
    status.latency = history.latency;
  }

  const std::size_t before = report.findings.size();
  if (!status.idle) add_lesser_findings(context, runtime, history, report);
  const bool crash_looping =
      report.findings.size() > before && report.findings[before].reason == reasons::RuntimeCrashLooping;
  if (crash_looping) status.verdict = Verdict::unhealthy;
  report.checks.push_back(std::move(status));
}

}  // namespace watchdog
