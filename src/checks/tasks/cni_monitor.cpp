#include "checks/tasks/cni_monitor.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/text.h"
#include "checks/common_cause.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"
#include "engine/repairs.h"

namespace watchdog::tasks {
namespace {

constexpr int pods_for_common_cause = 3;
// CRI-O lets an ADD outlast the kubelet's request by this much.
constexpr Duration crio_extra_for_add = 5min;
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
  const Finding& first = victims.front();
  Finding finding = make_finding(
      reasons::CniHung, cat("cni/", first.runtime, '/', base_name(first.path)),
      cat("the CNI plugin ", base_name(first.path), " does not return for ", victims.size(), " pods at once"),
      "fix the network agent that it waits for");
  finding.runtime = first.runtime;
  add_victims(finding, victims);
  if (std::ranges::count(victims, Severity::critical, &Finding::severity) > 0) {
    escalate_instead_of(Action::kill, finding,
                        "it hangs for many pods at once, so killing it for each would not help");
  } else {
    finding.severity = Severity::warning;
  }
  return finding;
}

}  // namespace

void CniMonitor::advance(Context& context, const ShimMonitor& shims) {
  for (Runtime& daemon : context.node.runtimes)
    daemon.runs_cni_plugin = std::ranges::count(shims.cni_calls(), daemon.process.pid, &CniCall::caller) > 0;

  for (const CniCall& call : shims.cni_calls()) {
    if (call.command == "DEL" && call.process.age >= slow_del) slow_del_at_ = context.now;
    const Duration timeout = (call.command == "ADD" ? 2 : 1) * request_timeout(context.node);
    timeouts_.observe(context, history_key(context.node, call), call.process.age, timeout);
  }
  timeouts_.expire(context.now);
  if (slow_del_at_ && context.now > *slow_del_at_ + TimeoutHistory::length) slow_del_at_.reset();
}

bool CniMonitor::may_kill(const Context& context, const Runtime& runtime, const CniCall& call,
                          bool deleted) const {
  const bool adds = call.command == "ADD";
  // Nobody wants the result of this ADD. But the DEL that cleans up after a failed one gets only a minute.
  if (adds && deleted && !slow_del_at_ && call.process.age >= context.policy.duration(cni_cancel_age))
    return true;
  const Duration extra = adds && runtime.endpoint.kind == RuntimeKind::crio ? crio_extra_for_add : 0s;
  return call.process.age >= after_kubelet_timeout(context, cni_kill_age) + extra;
}

Finding CniMonitor::diagnose(const Context& context, const Runtime& runtime,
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
    if (finding.evidence.size() < max_evidence)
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
  name_process(finding, call.process, propose_dump({.process = call.process.id}), std::move(kill));
  return finding;
}

void CniMonitor::report(const Context& context, const ShimMonitor& shims, Report& report) const {
  std::map<std::string, std::vector<const CniCall*>> by_sandbox;
  for (const CniCall& call : shims.cni_calls()) {
    if (call.process.age >= context.policy.duration(cni_limit)) by_sandbox[call.sandbox].push_back(&call);
  }
  std::map<std::pair<std::string, std::string>, std::vector<Finding>> by_plugin;
  for (const auto& [sandbox, calls] : by_sandbox) {
    const Runtime* runtime = find_daemon(context.node, calls[0]->caller);
    if (runtime == nullptr) continue;
    Finding finding = diagnose(context, *runtime, calls);
    name_lock_holder(context, shims.locks(), finding);
    const bool deleted = deletion_of(context.node, finding.pod_uid).has_value();
    std::vector<Finding>& group = deleted ? report.findings : by_plugin[{runtime->name, finding.path}];
    group.push_back(std::move(finding));
  }
  for (auto& [plugin, victims] : by_plugin) {
    if (is_common_cause(victims.size(), pods_for_common_cause)) {
      name_lock_holder(context, shims.locks(), report.findings.emplace_back(common_cause(victims)), victims);
    } else {
      std::ranges::move(victims, std::back_inserter(report.findings));
    }
  }
}

}  // namespace watchdog::tasks
