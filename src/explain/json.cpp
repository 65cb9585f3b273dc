#include <algorithm>
#include <array>

#include "checks/mounts/findings.h"
#include "explain/explanation.h"

namespace watchdog::explanation {
namespace {

// In the order of their enums.
constexpr std::array progress_names{"running", "waiting", "failing", "finished", "stuck", "unknown"};
constexpr std::array state_names{"created", "running", "exited", "unknown", "paused"};
constexpr std::array answer_names{"answers", "does not answer", "cannot be asked", "has gone"};

Json entry(const std::string& description) {
  return Json::object().set("description", description);
}

Duration in_seconds(Duration duration) {
  return std::chrono::floor<std::chrono::seconds>(std::max<Duration>(duration, 0s));
}

Json api_json(const Context& context, const Workload& workload) {
  if (!workload.object) return {};
  const PodObject& object = *workload.object;
  std::string text = cat(object.phase, object.uid == object.api_uid ? "" : ", a static pod", ", created ",
                         in_seconds(context.wall - object.created), " ago");
  if (object.deleted)
    text += cat(", deleted ", in_seconds(context.wall - *object.deleted + object.status.grace), " ago");
  if (!object.finalizers.empty()) text += "; finalizers: " + shorten(join(object.finalizers, ", "), 400);
  Json json = entry(text).set("phase", object.phase).set("created", format_utc(object.created));
  return json.set("deleted", object.deleted.has_value()).set("finalizers", Json::array_of(object.finalizers));
}

Json record_json(const Record& record, const ReportedContainer* reported) {
  const bool ready_sandbox = record.sandbox && record.runs();
  const std::string_view state = !record.sandbox ? state_names.at(static_cast<std::size_t>(record.state))
                                 : ready_sandbox ? "ready"
                                                 : "not-ready";
  std::string text =
      cat(short_id(record.id), record.sandbox || record.name.empty() ? "" : " " + record.name, ": ", state);
  std::optional<std::int64_t> code = record.exit_code;
  if (reported != nullptr && record.state == ContainerState::exited) code = reported->exit_code;
  if (code) text += cat(" with code ", *code);
  if (reported != nullptr && reported->restarts > 0)
    text += ", " + count_of(static_cast<std::size_t>(reported->restarts), "restart");
  if (!record.runtime.empty())
    text += record.listed ? ", as " + record.runtime + " lists it" : ", by its files on disk";
  Json json = entry(text).set("id", record.id).set_unless_empty("runtime", record.runtime);
  if (!record.sandbox) json.set_unless_empty("name", record.name);
  if (code) json.set("exit_code", *code);
  return json.set("state", state).set("listed", record.listed);
}

void add_records(const Workload& workload, Json& json) {
  Json sandboxes = Json::array();
  Json containers = Json::array();
  const std::vector<ReportedContainer> reported = workload.object.value_or(PodObject{}).containers;
  for (const Record& record : workload.records) {
    const auto found = std::ranges::find(reported, record.id, &ReportedContainer::id);
    (record.sandbox ? sandboxes : containers)
        .push(record_json(record, found == reported.end() ? nullptr : &*found));
  }
  for (const ReportedContainer& container : reported) {
    if (std::ranges::count(workload.records, container.name, &Record::name) > 0) continue;
    const std::string reason = container.reason.empty() ? "" : cat(" (", container.reason, ')');
    containers.push(
        entry(cat(container.name, ": ", container.state, reason, ", as the kubelet last reported it"))
            .set("name", container.name)
            .set("state", container.state)
            .set("listed", false));
  }
  json.set("sandboxes", std::move(sandboxes)).set("containers", std::move(containers));
}

Json shims_json(const Facts& facts) {
  Json shims = Json::array();
  for (const auto& [shim, status] : facts.shims) {
    std::string text =
        cat("pid ", shim.process.pid, ' ',
            status ? answer_names.at(static_cast<std::size_t>(status->answer)) : "was not asked");
    if (status && status->answer == tasks::ShimAnswer::silent) text += "; " + status->process.description;
    if (status && !status->error.empty()) text += ": " + status->error;
    Json json = entry(text).set("pid", shim.process.pid).set("bundle", shim.bundle);
    if (status) json.set("answers", status->answer == tasks::ShimAnswer::answered);
    shims.push(std::move(json));
  }
  return shims;
}

Json call_json(const std::string& program, const std::string& verb, const tasks::ProcessInfo& process,
               const Facts& facts) {
  std::string text =
      cat(base_name(program), ' ', verb, " has run for ", in_seconds(process.age), "; ", process.description);
  const auto family = facts.processes.on_host.find(process.id.pid);
  if (family != facts.processes.on_host.end() && family->second.size() > 1)
    text += "; under it, " + family->second.back().description;
  Json json = entry(text).set("pid", process.id.pid).set("program", program).set("command", verb);
  return json.set("age_seconds", process.age / 1s);
}

void add_processes(const NodeView& node, const Facts& facts, Json& json) {
  Json oci = Json::array();
  Json cni = Json::array();
  Json processes = Json::array();
  Json locks = Json::array();
  for (const tasks::OciCall& call : facts.oci_calls)
    oci.push(call_json(call.program, call.verb, call.process, facts));
  for (const tasks::CniCall& call : facts.cni_calls)
    cni.push(call_json(call.plugin, call.command, call.process, facts));
  for (const auto& [info, container] : facts.processes.members) {
    processes.push(entry(cat(container.empty() ? "" : short_id(container) + ": ", info.description,
                             info.kill_pending ? ", and has been sent SIGKILL" : ""))
                       .set("pid", info.id.pid)
                       .set("state", cat(info.state))
                       .set_unless_empty("container", container));
  }
  std::set<int> waiters;
  for (const auto& [pid, wait] : facts.locks) {
    // A program that merely has a locked file open is usually sharing it, not waiting for it.
    const bool is_call = facts.processes.on_host.contains(pid);
    if ((wait.locks.front().polled && !is_call) || !waiters.insert(wait.waiter.pid).second) continue;
    const HeldLock& last = wait.locks.back();
    locks.push(entry(describe(wait, node))
                   .set("pid", wait.waiter.pid)
                   .set("path", last.path)
                   .set("holder", last.holder.pid));
  }
  json.set("oci_calls", std::move(oci))
      .set("cni_calls", std::move(cni))
      .set("processes", std::move(processes));
  json.set("process_count", facts.processes.member_count).set("locks", std::move(locks));
}

Json mounts_json(const NodeView& node, const Facts& facts) {
  const mounts::PodDirectory pods(node);
  Json all = Json::array();
  for (const mounts::BusyMount& busy : facts.mounts) {
    const mounts::Mount& mount = busy.known.mount;
    std::string text = cat(mount.point, " (", mount.type, ')');
    Json holders = Json::array();
    for (const mounts::Holder& holder : busy.holders) {
      text += "; " + mounts::describe(holder, pods);
      if (holder.occupant.process.pid > 0) holders.push(holder.occupant.process.pid);
    }
    all.push(entry(text).set("path", mount.point).set("type", mount.type).set("holders", std::move(holders)));
  }
  // Those of a pod are in its folder, and are listed above if they are mounts.
  std::set<std::string> binds;
  for (const Record& record : facts.workload.records) {
    for (const std::string& path : record.binds) {
      const auto is_own = [&path](const std::string& id) { return contains(path, id); };
      if (!is_own(facts.workload.id()) && std::ranges::none_of(facts.workload.record_ids(), is_own))
        binds.insert(path);
    }
  }
  for (const std::string& path : binds)
    all.push(entry(path + " (bound from the host)")
                 .set("path", path)
                 .set("type", "bind")
                 .set("holders", Json::array()));
  return all;
}

}  // namespace

Json identity_json(const Workload& workload) {
  Json json = Json::object().set("kind", workload.is_pod() ? "pod" : "container");
  return json.set("name", workload.name()).set("id", workload.id());
}

Json explanation_json(const Context& context, const Facts& facts, const Conclusion& conclusion) {
  Json json = identity_json(facts.workload);
  json.set("state", progress_names.at(static_cast<std::size_t>(conclusion.progress)));
  json.set("message", conclusion.message).set_unless_empty("cause", conclusion.cause);
  if (const std::optional<Finding>& finding = conclusion.finding) {
    json.set("reason", name_of(finding->reason)).set_unless_empty("runtime", finding->runtime);
    if (finding->pid > 0) json.set("pid", finding->pid);
  }
  json.set_unless_empty("remedy", conclusion.remedy).set_unless_empty("command", conclusion.command.line);
  json.set_unless_empty("caution", conclusion.command.caution).set("api", api_json(context, facts.workload));
  add_records(facts.workload, json);
  json.set("shims", shims_json(facts));
  add_processes(context.node, facts, json);
  Json findings = Json::array();
  for (const Finding& finding : facts.findings) {
    findings.push(entry(cat(name_of(finding.severity), ' ', name_of(finding.reason), ": ", finding.message))
                      .set("reason", name_of(finding.reason))
                      .set("severity", name_of(finding.severity)));
  }
  return json.set("mounts", mounts_json(context.node, facts)).set("findings", std::move(findings));
}

}  // namespace watchdog::explanation
