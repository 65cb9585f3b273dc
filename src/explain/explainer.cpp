#include "explain/explainer.h"

#include <algorithm>

#include "checks/list/reasons.h"
#include "checks/mounts/pod_directory.h"
#include "checks/tasks/reasons.h"
#include "checks/tasks/shim_monitor.h"

namespace watchdog::explanation {
namespace {

constexpr Duration probe_timeout = 5s;
// How long the layers below wait for a runtime or an API server that has not answered yet.
constexpr Duration search_delay = 1s;

template <class Request>
const typename Request::Reply& reply_of(const Probe<Request>& probe) {
  static const typename Request::Reply none{};
  const auto& reply = probe.reply();
  return reply ? *reply : none;
}

void select_processes(const tasks::ProcessScan& scan, Facts& facts) {
  const Workload& workload = facts.workload;
  const std::set<std::string> ids = workload.record_ids();
  std::set<int> shims;
  for (const tasks::Shim& shim : scan.shims) {
    const auto is_own = [&ids](const tasks::Task& task) { return ids.contains(task.id); };
    if (!ids.contains(shim.id) && std::ranges::none_of(shim.tasks, is_own)) continue;
    facts.shims.push_back({.shim = shim});
    shims.insert(shim.process.pid);
  }
  for (const tasks::OciCall& call : scan.oci_calls) {
    if (ids.contains(call.container) || shims.contains(call.caller)) facts.oci_calls.push_back(call);
  }
  for (const tasks::CniCall& call : scan.cni_calls) {
    // Older runtimes do not hand the plugin the pod's uid.
    const bool by_name = call.pod_uid.empty() && !call.pod.empty() && call.pod == workload.pod;
    if (by_name || ids.contains(call.sandbox)) facts.cni_calls.push_back(call);
  }
}

ProcessesProbe processes_request(const NodeView& node, const Facts& facts) {
  ProcessesProbe request{.pod_uid = facts.workload.pod_uid, .ids = facts.workload.record_ids()};
  for (const tasks::OciCall& call : facts.oci_calls) request.calls.push_back(call.process.id);
  for (const tasks::CniCall& call : facts.cni_calls) request.calls.push_back(call.process.id);
  for (const ProbedShim& each : facts.shims) {
    request.daemons.push_back(each.shim.process);
    request.tasks.insert(request.tasks.end(), each.shim.tasks.begin(), each.shim.tasks.end());
  }
  for (const Runtime& runtime : node.runtimes) request.daemons.push_back(runtime.process);
  if (node.kubelet) request.daemons.push_back(node.kubelet->process);
  return request;
}

void find_locks(Context& context, Inspection& inspection) {
  Facts& facts = inspection.facts;
  if (inspection.processes.running()) return;
  std::set<int> pids;
  for (const ProcessId call : processes_request(context.node, facts).calls) pids.insert(call.pid);
  for (const Process& member : reply_of(inspection.processes).members) pids.insert(member.info.id.pid);
  inspection.locks.advance(context, pids);
  for (const int pid : pids) {
    if (const LockWait* wait = inspection.locks.find(pid)) facts.locks[pid] = *wait;
  }
}

Json finish(const Context& context, Inspection& inspection) {
  Facts& facts = inspection.facts;
  facts.processes = reply_of(inspection.processes);
  if (const auto& blocked = reply_of(inspection.blocked); !blocked.empty())
    facts.blocked = blocked.begin()->second;
  facts.mounts = reply_of(inspection.mounts);
  facts.findings = select_findings(context, facts);
  return explanation_json(context, facts, conclude(context, facts));
}

// The sources answer in any order, so a pod may be found before its containers are.
bool covers(const Workload& inspected, const Workload& found) {
  return inspected.id() == found.id() && std::ranges::includes(inspected.record_ids(), found.record_ids());
}

bool have_checks_settled(const Context& context) {
  return std::ranges::all_of(all_checks(),
                             [&](const CheckInfo& check) { return context.has_settled(check); });
}

}  // namespace

// Like discovery, it runs as part of the one check that cannot be turned off.
CheckInfo Explainer::info() const {
  return checks::list;
}

void Explainer::advance(Context& context) {
  if (!result_.is_null()) return;
  context.node.api.wanted = true;
  if (context.node.discovered) read_node(context);
  if (inspection_) find_locks(context, *inspection_);

  const bool read = began_ && context.has_settled(checks::list) && context.node.api.attempted &&
                    !objects_.running() && !records_.running() && !folders_.running() && !scan_.running();
  // The findings of a check show one step after it has settled, and what others make of them a step later.
  settled_.update(read && have_checks_settled(context) && !is_inspecting(), context.now);
  const bool out_of_time = context.time_left() <= 0s;
  const bool last_step = settled_.count > 2 || out_of_time;
  const bool searches = read || (began_ && !scan_.running() && context.now >= *began_ + search_delay);
  if (!searches && !last_step) return;

  const std::vector<Workload> matches = find_workloads(
      query_,
      {context.node, reply_of(objects_), reply_of(records_), reply_of(folders_), reply_of(scan_).cni_calls});
  if (matches.size() != 1) {
    if (!read && !last_step) return;
    inspection_.reset();
    result_.set("state", matches.empty() ? "not-found" : "ambiguous");
    Json all = Json::array();
    for (const Workload& match : matches) all.push(identity_json(match));
    result_.set("matches", std::move(all)).set("unread", unread_layers(context));
  } else if (!inspection_ || !covers(inspection_->facts.workload, matches[0])) {
    inspect(context, matches[0]);
    settled_.reset();
  }
  if (inspection_ && (settled_.count > 2 || out_of_time)) {
    inspection_->facts.workload = matches[0];
    for (ProbedShim& each : inspection_->facts.shims) {
      const tasks::ShimProbe::Reply& statuses = reply_of(shims_.at(each.shim.process.pid));
      if (!statuses.empty()) each.status = statuses.front();
    }
    result_ = finish(context, *inspection_).set("unread", unread_layers(context));
  }
}

void Explainer::read_node(Context& context) {
  const NodeView& node = context.node;
  if (node.api.target && !objects_.started_at()) objects_.start(context, {*node.api.target}, probe_timeout);
  if (began_) return;
  began_ = context.now;
  RecordsProbe records;
  records.runtimes.reserve(node.runtimes.size());
  for (const Runtime& runtime : node.runtimes)
    records.runtimes.push_back({runtime.name, runtime.endpoint.kind, runtime.root_dir, runtime.state_dir});
  records_.start(context, records, probe_timeout);
  const Kubelet kubelet = node.kubelet.value_or(Kubelet{});
  folders_.start(context, {.root_dir = kubelet.settings.root_dir, .kubelet_pid = kubelet.process.pid},
                 probe_timeout);
  scan_.start(context, tasks::scan_request(node), probe_timeout);
}

void Explainer::inspect(Context& context, const Workload& workload) {
  Inspection& inspection = inspection_.emplace();
  Facts& facts = inspection.facts;
  facts.workload = workload;
  select_processes(reply_of(scan_), facts);
  const std::set<std::string> ids = workload.record_ids();
  context.node.suspects.insert(ids.begin(), ids.end());

  const Duration timeout = context.settings(checks::tasks).timeout;
  for (const ProbedShim& each : facts.shims) {
    const auto [probe, is_new] = shims_.try_emplace(each.shim.process.pid, "explain");
    if (is_new) probe->second.start(context, {.shims = {each.shim}, .timeout = timeout}, timeout + 2s);
  }
  inspection.processes.start(context, processes_request(context.node, facts), probe_timeout);
  if (workload.is_pod()) inspection.blocked.start(context, {.uids = {workload.pod_uid}}, probe_timeout);
  inspection.mounts.start(context,
                          {.folders = mounts::folders_of(context.node),
                           .pods = {{workload.id(), {ids.begin(), ids.end()}}},
                           .read_mappings = !workload.runs(),
                           .every_mount = true},
                          probe_timeout);
}

bool Explainer::is_inspecting() const {
  const auto is_asked = [this](const ProbedShim& each) { return shims_.at(each.shim.process.pid).running(); };
  return inspection_ && (inspection_->running() || std::ranges::any_of(inspection_->facts.shims, is_asked));
}

Json Explainer::unread_layers(const Context& context) const {
  const NodeView& node = context.node;
  Json unread = Json::array();
  const auto add = [&unread](std::string_view layer, const std::string& why) {
    unread.push(Json::object().set("layer", layer).set("error", why));
  };
  const auto add_probe = [&add](std::string_view layer, const auto& probe) {
    if (probe.running()) return add(layer, "it did not finish in time");
    if (const auto& error = probe.error()) add(layer, error->message);
  };
  if (!node.discovered) add("node", "its runtimes and its kubelet could not be looked for");
  if (!inspection_ || inspection_->facts.workload.is_pod()) {
    add_probe("api", objects_);
    if (node.kubelet && !node.api.target)
      add("api", "the kubelet has no kubeconfig, or the policy has Access=off");
    if (node.kubelet) add_probe("volumes", folders_);
  }
  for (const Runtime& runtime : node.runtimes) {
    if (runtime.health == Health::answering) continue;
    add("runtime", cat(runtime.name, runtime.health == Health::stopped ? " is stopped" : " gave no list",
                       ", so only its files on disk were read"));
  }
  add_probe("bundles", records_);
  add_probe("calls", scan_);
  if (!inspection_) return unread;
  for (const ProbedShim& each : inspection_->facts.shims)
    add_probe("shims", shims_.at(each.shim.process.pid));
  add_probe("processes", inspection_->processes);
  add_probe("mounts", inspection_->mounts);
  for (const CheckInfo& check : all_checks()) {
    if (!context.has_settled(check))
      add("checks", cat("the ", name_of(check), " check did not finish in time"));
  }
  return unread;
}

}  // namespace watchdog::explanation
