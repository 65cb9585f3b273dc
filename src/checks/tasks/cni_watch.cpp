#include "checks/tasks/cni_watch.h"

#include <algorithm>

#include "base/text.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"
#include "checks/tasks/workload.h"
#include "engine/repairs.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t pods_for_common_cause = 3;
constexpr std::size_t pods_named = 10;
constexpr Duration crio_extra_for_add =
    5min;  // CRI-O lets an ADD outlast the kubelet's request by this much.
constexpr Duration slow_del = 50s;

// Older runtimes do not hand the plugin the pod's uid.
std::string pod_uid_of(const NodeView& node, const CniCall& call) {
  if (!call.pod_uid.empty()) return call.pod_uid;
  for (const auto& [uid, pod] : node.pods) {
    if (pod.name == call.pod) return uid;
  }
  return {};
}

std::string history_key(const NodeView& node, const CniCall& call) {
  const std::string uid = pod_uid_of(node, call);
  return cat(!uid.empty() ? uid : !call.pod.empty() ? call.pod : call.sandbox, '/', call.command);
}

Finding common_cause(const std::vector<Finding>& victims) {
  const Finding& oldest = *std::ranges::min_element(victims, {}, &Finding::since);
  Finding finding = make_finding(reasons::CniHung, cat("cni/", oldest.runtime, '/', base_name(oldest.path)),
                                 cat("the CNI plugin ", base_name(oldest.path), " does not return for ",
                                     victims.size(), " pods at once"),
                                 "mend the network agent that it waits for");
  finding.runtime = oldest.runtime;
  finding.path = oldest.path;
  finding.since = oldest.since;
  finding.cause = cat("they have one common cause; for example, ", oldest.cause);
  for (std::size_t index = 0; index < std::min(victims.size(), pods_named); ++index) {
    finding.evidence.push_back(victims[index].message);
  }
  for (const Finding& victim : victims) {
    if (!victim.pod_uid.empty()) finding.affected_pod_uids.push_back(victim.pod_uid);
  }
  const bool due = std::ranges::count(victims, Severity::critical, &Finding::severity) > 0;
  if (!due) finding.severity = Severity::warning;
  const std::string why = "it hangs for many pods at once, so killing it for each would not help";
  finding.proposals = {{.action = Action::kill, .hold = why, .due = due}};
  if (due) finding.escalate_now = why;
  return finding;
}

}  // namespace

void CniWatch::advance(Context& context, const ShimSweep& sweep) {
  for (Runtime& daemon : context.node.runtimes)
    daemon.runs_cni_plugin = std::ranges::count(sweep.cni_calls(), daemon.process.pid, &CniCall::caller) > 0;

  for (const CniCall& call : sweep.cni_calls()) {
    if (call.command == "DEL" && call.process.age >= slow_del) slow_del_at_ = context.now;
    const Duration timeout = (call.command == "ADD" ? 2 : 1) * request_timeout(context.node);
    timeouts_.observe(context, history_key(context.node, call), call.process.age, timeout);
  }
  timeouts_.expire(context.now);
  if (slow_del_at_ && context.now > *slow_del_at_ + TimeoutHistory::length) slow_del_at_.reset();
}

bool CniWatch::may_kill(const Context& context, const Runtime& runtime, const CniCall& call,
                        bool deleted) const {
  const bool adds = call.command == "ADD";
  // Nobody wants the result of this ADD. But the DEL that cleans up after a failed one gets only a minute.
  if (adds && deleted && !slow_del_at_ && call.process.age >= context.policy.duration(cni_cancel_age))
    return true;
  const Duration extra = adds && runtime.endpoint.kind == RuntimeKind::crio ? crio_extra_for_add : 0s;
  return call.process.age >= after_kubelet_timeout(context, cni_kill_age) + extra;
}

Finding CniWatch::diagnose(const Context& context, const Runtime& runtime,
                           const std::vector<const CniCall*>& calls) const {
  const CniCall& call =
      **std::ranges::max_element(calls, {}, [](const CniCall* each) { return each->process.age; });
  Workload workload = identify(runtime, call.sandbox);
  workload.sandbox = true;
  if (workload.pod.empty()) {
    workload.pod = call.pod;
    workload.pod_uid = pod_uid_of(context.node, call);
  }
  const int pid = call.process.id.pid;
  const std::string what = call.orphan ? cat(base_name(call.plugin), ", left behind by a CNI plugin,")
                                       : cat("the CNI plugin ", base_name(call.plugin));
  const std::string whom = call.sandbox.empty()   ? "the node"
                           : workload.pod.empty() ? describe(workload)
                                                  : cat("pod ", workload.pod);
  Finding finding = make_finding(
      reasons::CniHung, cat("cni/", call.sandbox, call.command == "DEL" ? "/DEL" : ""),
      cat(what, " (pid ", pid, ") does not return from ", call.command, " for ", whom),
      cat("look at the network agent that it waits for; after kill -9 ", pid, " the kubelet tries again"));
  attribute(finding, runtime, workload);
  finding.path = call.plugin;
  finding.since = context.now - call.process.age;

  std::vector<ProcessId> hung;
  for (const CniCall* each : calls) {
    hung.push_back(each->process.id);
    if (finding.evidence.size() < pods_named)
      finding.evidence.push_back(cat(each->plugin, " has run for ", each->process.age));
  }
  ProposedAction kill = propose_kill_helpers(std::move(hung));
  const bool deleted = deletion_of(context.node, workload.pod_uid).has_value();
  kill.due = may_kill(context, runtime, call, deleted);
  kill.risky = is_risky(runtime, workload.sandboxed);
  if (deleted) {
    finding.goal = Goal::pod_ends;
  } else if (call.command == "ADD" && !workload.pod_uid.empty()) {
    finding.goal = Goal::pod_starts;
  }

  if (timeouts_.timed_out_before(history_key(context.node, call), *finding.since)) {
    finding.evidence.push_back(cat("an earlier ", call.command, " for this pod timed out"));
  } else if (!kill.due && call.command != "STATUS") {
    finding.severity = Severity::warning;
    finding.message =
        cat(runtime.name, " waits for ", what, " (pid ", pid, ") to finish ", call.command, " for ", whom);
    finding.remedy = "let it finish; if this is frequent, look at the network agent that it waits for";
  }
  hold_for_shortage(context.node, runtime.name, kill);
  blame(finding, call.process, propose_dump({.process = call.process.id}), std::move(kill));
  return finding;
}

void CniWatch::report(const Context& context, const ShimSweep& sweep, Report& report) const {
  std::map<std::string, std::vector<const CniCall*>> by_sandbox;
  for (const CniCall& call : sweep.cni_calls()) {
    if (call.process.age >= context.policy.duration(cni_limit)) by_sandbox[call.sandbox].push_back(&call);
  }
  std::map<std::pair<std::string, std::string>, std::vector<Finding>> by_plugin;
  for (const auto& [sandbox, calls] : by_sandbox) {
    const Runtime* runtime = find_daemon(context.node, calls[0]->caller);
    if (runtime == nullptr) continue;
    Finding finding = diagnose(context, *runtime, calls);
    const bool deleted = deletion_of(context.node, finding.pod_uid).has_value();
    std::vector<Finding>& group = deleted ? report.findings : by_plugin[{runtime->name, finding.path}];
    group.push_back(std::move(finding));
  }
  for (auto& [plugin, victims] : by_plugin) {
    if (victims.size() >= pods_for_common_cause) {
      report.findings.push_back(common_cause(victims));
    } else {
      std::ranges::move(victims, std::back_inserter(report.findings));
    }
  }
}

}  // namespace watchdog::tasks
