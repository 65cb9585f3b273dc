#include <algorithm>
#include <map>

#include "base/text.h"
#include "core/repairs.h"
#include "core/tasks/findings.h"
#include "core/tasks/keys.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t pods_for_common_cause = 3;
constexpr std::size_t pods_named = 10;

// Older runtimes do not hand the plugin the pod's uid.
std::string pod_uid_of(const NodeView& node, const CniCall& call) {
  if (!call.pod_uid.empty()) return call.pod_uid;
  for (const auto& [uid, pod] : node.pods) {
    if (pod.name == call.pod) return uid;
  }
  return {};
}

Finding hung_plugin(const Context& context, const Runtime& runtime,
                    const std::vector<const CniCall*>& calls) {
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
      Reason::CniHung, cat("cni/", call.sandbox),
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
  Offer kill = offer_kill_helpers(std::move(hung));
  // For a pod that is still wanted, a slow plugin may yet succeed.
  kill.due = deletion_of(context.node, workload.pod_uid).has_value() ||
             call.process.age >= context.policy.duration(cni_kill_age);
  kill.risky = is_risky(runtime, workload.sandboxed);
  hold_for_shortage(context.node, runtime.name, kill);
  blame(finding, call.process, offer_dump({.process = call.process.id}), std::move(kill));
  return finding;
}

Finding common_cause(const Context& context, const std::vector<Finding>& victims) {
  const Finding& oldest = *std::ranges::min_element(victims, {}, &Finding::since);
  Finding finding = make_finding(Reason::CniHung, cat("cni/", oldest.runtime, '/', base_name(oldest.path)),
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
  // Until one would have been killed, they may all be merely slow.
  const bool due = context.now - oldest.since.value_or(context.now) >= context.policy.duration(cni_kill_age);
  const std::string why = "it hangs for many pods at once, so killing it for each would not help";
  finding.offers = {{.action = Action::kill, .hold = why, .due = due}};
  if (due) finding.escalate_now = why;
  return finding;
}

}  // namespace

void publish_cni_calls(Context& context, const ShimSweep& sweep) {
  for (Runtime& daemon : context.node.runtimes)
    daemon.runs_cni_plugin = std::ranges::count(sweep.cni_calls(), daemon.process.pid, &CniCall::caller) > 0;
}

void report_cni(const Context& context, const ShimSweep& sweep, Report& report) {
  std::map<std::string, std::vector<const CniCall*>> by_sandbox;
  for (const CniCall& call : sweep.cni_calls()) {
    if (call.process.age >= context.policy.duration(cni_limit)) by_sandbox[call.sandbox].push_back(&call);
  }
  std::map<std::pair<std::string, std::string>, std::vector<Finding>> by_plugin;
  for (const auto& [sandbox, calls] : by_sandbox) {
    const Runtime* runtime = find_daemon(context.node, calls[0]->caller);
    if (runtime == nullptr) continue;
    Finding finding = hung_plugin(context, *runtime, calls);
    const bool deleted = deletion_of(context.node, finding.pod_uid).has_value();
    std::vector<Finding>& group = deleted ? report.findings : by_plugin[{runtime->name, finding.path}];
    group.push_back(std::move(finding));
  }
  for (auto& [plugin, victims] : by_plugin) {
    if (victims.size() >= pods_for_common_cause) {
      report.findings.push_back(common_cause(context, victims));
    } else {
      std::ranges::move(victims, std::back_inserter(report.findings));
    }
  }
}

}  // namespace watchdog::tasks
