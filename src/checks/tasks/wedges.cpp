#include <algorithm>
#include <map>

#include "base/text.h"
#include "checks/tasks/findings.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"
#include "engine/repairs.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t victims_named = 10;

// One shim that is stuck, or whose runc is. Where there are no shims, one container.
struct Wedge {
  const Runtime* runtime = nullptr;
  const WatchedShim* watched = nullptr;
  std::vector<const OciCall*> calls;  // Slow ones, oldest first.

  bool belongs_to(const Runtime& other) const {
    return runtime == &other || (watched != nullptr && watched->daemon == other.name);
  }
  bool is_oci() const { return !calls.empty() || watched->blocked; }
  // A wait with a known end says nothing about the other shims.
  bool is_explained() const {
    if (!calls.empty()) return !calls.front()->hook.empty();
    return watched->waits.count > 0 || (watched->look.oci_call && !watched->look.oci_call->hook.empty());
  }
};

std::vector<Wedge> find_wedges(const Context& context, const ShimSweep& sweep) {
  std::map<std::pair<int, std::string>, Wedge> wedges;
  for (const auto& [pid, watched] : sweep.shims()) {
    if (watched.misses.count == 0 && watched.waits.count == 0 && !watched.blocked) continue;
    wedges[{pid, ""}] = {context.node.find_runtime(watched.runtime), &watched};
  }
  for (const OciCall& call : sweep.oci_calls()) {
    const auto shim = sweep.shims().find(call.caller);
    const WatchedShim* watched = shim == sweep.shims().end() ? nullptr : &shim->second;
    const Duration slow =
        std::min(context.settings(checks::tasks).timeout, context.policy.duration(oci_call_limit));
    if (call.process.age < slow && (watched == nullptr || !watched->blocked)) continue;
    Wedge& wedge = wedges[{call.caller, watched != nullptr ? "" : call.container}];
    wedge.watched = watched;
    wedge.runtime = watched != nullptr ? context.node.find_runtime(watched->runtime)
                                       : find_daemon(context.node, call.caller);
    wedge.calls.push_back(&call);
  }
  std::vector<Wedge> found;
  for (auto& [key, wedge] : wedges) {
    std::ranges::sort(wedge.calls, std::greater{}, [](const OciCall* call) { return call->process.age; });
    if (wedge.runtime != nullptr) found.push_back(std::move(wedge));
  }
  return found;
}

// How many could be stuck under this runtime.
std::size_t population(const Runtime& runtime, const ShimSweep& sweep) {
  const auto shims = std::ranges::count_if(sweep.shims(), [&](const auto& entry) {
    return (entry.second.runtime == runtime.name || entry.second.daemon == runtime.name) &&
           !entry.second.look.empty;
  });
  return static_cast<std::size_t>(shims > 0 ? shims
                                            : std::ranges::count(runtime.inventory.containers,
                                                                 ContainerState::running, &Container::state));
}

// A start that is cut short fails, so it gets more time than the kubelet would give it.
bool is_overdue(const Context& context, const OciCall& call) {
  return call.hook.empty() &&
         call.process.age >= (call.starts() ? after_kubelet_timeout(context, oci_start_limit)
                                            : context.policy.duration(oci_call_limit));
}

Finding hung_oci_call(const Context& context, const Wedge& wedge, const OciCall& call) {
  Workload workload = identify(*wedge.runtime, call.container);
  if (workload.pod.empty() && wedge.watched != nullptr) {
    const Workload neighbour = workload_of(*wedge.runtime, *wedge.watched);
    workload.pod = neighbour.pod;
    workload.pod_uid = neighbour.pod_uid;
  }
  Finding finding = make_finding(
      reasons::OciRuntimeHung,
      cat("oci/", wedge.watched != nullptr ? wedge.watched->shim.id : call.container),
      cat('"', base_name(call.program), ' ', call.verb, "\" for ", describe(workload), " (pid ",
          call.process.id.pid, ") does not return"),
      cat("kill -9 ", call.process.id.pid, "; the container keeps running, and its shim is not at fault"));
  attribute(finding, *wedge.runtime, workload);
  finding.path = call.program;
  finding.since = context.now - call.process.age;
  if (const auto deleted_at = deletion_of(context.node, workload.pod_uid)) {
    if (context.now >= *deleted_at) finding.goal = Goal::pod_ends;
  } else if (call.starts() && !workload.pod_uid.empty()) {
    finding.goal = Goal::pod_starts;
  }

  std::vector<ProcessId> hung;
  for (const OciCall* each : wedge.calls) {
    if (each != &call && (!is_overdue(context, *each) || each->process.traced)) continue;
    hung.push_back(each->process.id);
    if (finding.evidence.size() == victims_named) continue;
    finding.evidence.push_back(
        cat(each->verb, " has run for ", each->process.age, ": ", each->process.description));
  }
  ProposedAction kill = propose_kill_helpers(std::move(hung));
  kill.risky =
      is_risky(*wedge.runtime, wedge.watched != nullptr ? wedge.watched->shim.sandboxed : workload.sandboxed);
  hold_for_shortage(context.node, wedge.watched != nullptr ? wedge.watched->daemon : wedge.runtime->name,
                    kill);
  blame(finding, call.process, propose_dump({.process = call.process.id}), std::move(kill));
  return finding;
}

Finding slow_oci_call(const Context& context, const ShimSweep& sweep, const Wedge& wedge,
                      const OciCall& call) {
  Finding finding = hung_oci_call(context, wedge, call);
  if (call.hook.empty()) {
    finding.severity = Severity::warning;
    finding.remedy = "let it finish; the start may still succeed";
    finding.proposals.clear();
  } else {
    finding.message += ", because it waits for an OCI hook";
    finding.cause = call.hook;
    finding.remedy = "let the hook finish; if it does not, end it and give it a timeout";
    mark_as_waiting(context, finding);
  }
  if (sweep.is_retry(context, call)) {
    finding.severity = Severity::critical;
    finding.evidence.push_back(cat("an earlier ", call.verb, " for this pod timed out"));
    finding.escalate_now = "the start times out on every try, so a kill would not help";
    if (call.hook.empty()) finding.remedy = "find out what the OCI runtime waits for, such as a dead mount";
  }
  return finding;
}

std::optional<Finding> diagnose(const Context& context, const ShimSweep& sweep, const Wedge& wedge) {
  for (const OciCall* call : wedge.calls) {
    if (is_overdue(context, *call)) return hung_oci_call(context, wedge, *call);
  }
  if (!wedge.calls.empty()) {
    const OciCall& call = *wedge.calls.front();
    const bool slow = call.process.age >= std::min(usual_transition, context.policy.duration(oci_call_limit));
    const bool missed_once = context.once && wedge.watched != nullptr && wedge.watched->blocked;
    if (call.starts() || !call.hook.empty()) {
      if (slow) return slow_oci_call(context, sweep, wedge, call);
    } else if (missed_once && (slow || call.verb != "delete")) {
      return hung_oci_call(context, wedge, call);
    }
  }
  if (wedge.watched == nullptr || wedge.watched->look.answer != ShimAnswer::silent) return std::nullopt;
  const int threshold = context.settings(checks::tasks).failure_threshold;
  if (wedge.watched->waits.count >= threshold && context.now - wedge.watched->started >= usual_transition)
    return waiting_shim(context, *wedge.runtime, *wedge.watched);
  if (wedge.watched->misses.count < threshold) return std::nullopt;

  Finding finding = unresponsive_shim(context, *wedge.runtime, *wedge.watched);
  // Until every other shim has been asked too, this one may be the first of many.
  if (!sweep.has_looked_since(wedge.watched->misses.since) || wedge.watched->look.oci_call) {
    for (ProposedAction& proposal : finding.proposals)
      proposal.due = proposal.due && proposal.action != Action::kill;
  }
  return finding;
}

std::optional<Finding> common_cause(const Context& context, const ShimSweep& sweep, const Runtime& owner,
                                    const std::vector<Wedge>& victims) {
  std::vector<Finding> examples;
  for (const Wedge& victim : victims) {
    if (examples.size() == victims_named) break;
    std::optional<Finding> finding = diagnose(context, sweep, victim);
    const bool slow =
        !victim.calls.empty() && victim.calls.front()->process.age >= context.policy.duration(oci_call_limit);
    if (finding && (slow || finding->severity == Severity::critical)) examples.push_back(std::move(*finding));
  }
  if (examples.empty()) return std::nullopt;

  const bool oci =
      static_cast<std::size_t>(std::ranges::count_if(victims, &Wedge::is_oci)) * 2 > victims.size();
  const std::string share = cat(victims.size(), " of ", std::max(victims.size(), population(owner, sweep)));
  Finding finding =
      oci ? make_finding(
                reasons::OciRuntimeHung, cat("tasks/", owner.name),
                cat("the OCI runtime does not return for ", share, " pods or containers at once"),
                "mend or replace runc, or what it waits for; killing shims would stop every container")
          : make_finding(
                reasons::ShimUnresponsive, cat("tasks/", owner.name),
                cat(share, " shims do not answer at once"),
                "look for what they share: a frozen or starved cgroup, a dead disk, a security agent");
  const bool one_runtime =
      std::ranges::count(victims, victims[0].runtime, &Wedge::runtime) == std::ssize(victims);
  finding.runtime = one_runtime ? victims[0].runtime->name : owner.name;
  finding.cause = cat("they have one common cause; for example, ", examples[0].cause);
  finding.path = examples[0].path;
  finding.since = examples[0].since;
  for (const Finding& example : examples) finding.evidence.push_back(example.message);
  for (const Wedge& victim : victims) {
    const Workload workload = victim.watched != nullptr
                                  ? workload_of(*victim.runtime, *victim.watched)
                                  : identify(*victim.runtime, victim.calls[0]->container);
    if (!workload.pod_uid.empty()) finding.affected_pod_uids.push_back(workload.pod_uid);
  }
  finding.proposals = std::move(examples[0].proposals);
  finding.escalate_now = "most tasks are stuck at once, so killing them one by one would not help";
  for (ProposedAction& proposal : finding.proposals) {
    if (proposal.action == Action::kill) proposal = {.action = Action::kill, .hold = finding.escalate_now};
  }
  return finding;
}

}  // namespace

void report_wedges(const Context& context, const ShimSweep& sweep, Report& report) {
  std::vector<Wedge> wedges = find_wedges(context, sweep);
  // A containerd goes before the Docker above it, so that one cause under both is one finding.
  for (const bool lowest : {true, false}) {
    for (const Runtime& runtime : context.node.runtimes) {
      if (wedges.size() < 2 || runtime.depends_on.empty() != lowest) continue;
      const auto belongs = [&](const Wedge& wedge) {
        return wedge.belongs_to(runtime) && !wedge.is_explained();
      };
      std::vector<Wedge> victims;
      std::ranges::copy_if(wedges, std::back_inserter(victims), belongs);
      if (!is_most(context.policy, victims.size(), population(runtime, sweep))) continue;
      std::optional<Finding> finding = common_cause(context, sweep, runtime, victims);
      if (!finding) continue;
      report.findings.push_back(std::move(*finding));
      std::erase_if(wedges, belongs);
    }
  }
  for (const Wedge& wedge : wedges) {
    if (auto finding = diagnose(context, sweep, wedge)) report.findings.push_back(std::move(*finding));
  }
}

void publish_stuck_shims(Context& context, const ShimSweep& sweep) {
  for (Runtime& daemon : context.node.runtimes) daemon.stuck_shims.clear();
  for (const auto& [pid, watched] : sweep.shims()) {
    if (watched.silences.count < silences_to_block_a_restart) continue;
    Runtime* daemon = context.node.find_runtime(watched.daemon);
    const Runtime* runtime = context.node.find_runtime(watched.runtime);
    if (daemon == nullptr || runtime == nullptr) continue;
    const std::string shim =
        cat("the shim of ", describe(workload_of(*runtime, watched)), " (pid ", pid, ')');
    const std::optional<OciCall>& call = watched.look.oci_call;
    const std::string waits_for =
        call ? cat("its OCI runtime (pid ", call->process.id.pid, ')') : watched.waits_for;
    const std::string what = waits_for.empty() ? shim : cat(shim, ", which waits for ", waits_for);
    std::vector<StuckShim>& stuck = daemon->stuck_shims;
    if (watched.shim.sandboxed || watched.waits.count > 0 ||
        (call && (!call->hook.empty() || !watched.blocked))) {
      // It makes the restart disruptive, but names no process to kill.
      stuck.insert(stuck.begin(), {ProcessId{}, cat(what, "; that is left to the operator")});
    } else {
      stuck.push_back({call ? call->process.id : watched.shim.process, what});
    }
  }
  for (Runtime& daemon : context.node.runtimes) {
    daemon.most_shims_stuck = daemon.stuck_shims.size() > 1 &&
                              is_most(context.policy, daemon.stuck_shims.size(), population(daemon, sweep));
  }
}

}  // namespace watchdog::tasks
