// Turns the repair that a finding proposes into a command for the operator.
#include <algorithm>

#include "checks/mounts/findings.h"
#include "checks/mounts/reasons.h"
#include "checks/tasks/reasons.h"
#include "explain/explanation.h"

namespace watchdog::explanation {
namespace {

using mounts::shell_word;

// Ending a daemon, or a shim in its unit, would do far more than free one workload.
ShellCommand end_holder(int pid, const std::string& unit, const NodeView& node) {
  if (mounts::is_node_daemon({.process = {pid}, .unit = unit}, node)) return {};
  const std::string caution = "the holder's work is cut short";
  return {unit.empty() ? cat("kill ", pid) : "systemctl stop " + shell_word(unit), caution};
}

ShellCommand unmount(const mounts::KnownMount& known, std::string_view options, const std::string& path) {
  return {cat(mounts::nsenter_prefix(known.namespace_pid), "umount ", options, shell_word(path))};
}

ShellCommand free_mount(const Finding& finding, const mounts::UnmountRequest& request, const Facts& facts,
                        const NodeView& node) {
  const mounts::KnownMount& known = request.known;
  if (finding.reason == reasons::MountHung)
    return {unmount(known, "-f -l ", known.mount.point).line, "what has not been written yet is lost"};
  if (!request.may_hold_data) return unmount(known, "-l ", known.mount.point);
  if (finding.pid > 0) return end_holder(finding.pid, finding.unit, node);
  for (const mounts::BusyMount& busy : facts.mounts) {
    if (busy.known.mount.id == known.mount.id && !busy.holders.empty())
      return {unmount(known, "", busy.holders.front().path).line,
              "if that submount is a tmpfs, its files are lost"};
  }
  return {};
}

// The caller waits for every process that holds the call's pipes, so its helpers have to go too.
ShellCommand kill_process(const Finding& finding, const Facts& facts) {
  ShellCommand command{cat("kill -9 ", finding.pid)};
  if (const auto family = facts.processes.on_host.find(finding.pid);
      family != facts.processes.on_host.end()) {
    for (const tasks::ProcessInfo& helper : family->second) {
      if (helper.id.pid != finding.pid) command.line += cat(' ', helper.id.pid);
    }
  }
  if (finding.reason == reasons::CniHung)
    command.caution = "the call may still finish; once it is killed, the kubelet calls the plugin again";
  return command;
}

ShellCommand remove_record(const Finding& finding, const Facts& facts, const Runtime& runtime) {
  const std::string socket = shell_word("unix://" + runtime.endpoint.socket);
  const std::string id = shell_word(finding.container);
  if (runtime.endpoint.kind == RuntimeKind::docker) return {cat("docker -H ", socket, " stop ", id)};
  const auto record = std::ranges::find(facts.workload.records, finding.container, &Record::id);
  const bool sandbox = record != facts.workload.records.end() && record->sandbox;
  return {cat("crictl -r ", socket, sandbox ? " rmp " : " rm ", id)};
}

ShellCommand by_hand(const ProposedAction& proposal, const Finding& finding, const Facts& facts,
                     const NodeView& node) {
  const Runtime* runtime = node.find_runtime(finding.runtime);
  if (proposal.action == Action::restart) return {"systemctl restart " + shell_word(proposal.unit)};
  if (proposal.action == Action::kill && finding.pid > 1) return kill_process(finding, facts);
  if (proposal.action == Action::remove && runtime != nullptr) return remove_record(finding, facts, *runtime);
  if (proposal.action != Action::unmount) return {};
  const auto request = wire::decode<mounts::UnmountRequest>(proposal.job.request);
  return request ? free_mount(finding, *request, facts, node) : ShellCommand{};
}

ShellCommand thaw(const std::string& cgroup) {
  return {is_within(cgroup, "/sys/fs/cgroup/freezer")
              ? "echo THAWED >" + shell_word(cgroup + "/freezer.state")
              : "echo 0 >" + shell_word(cgroup + "/cgroup.freeze")};
}

}  // namespace

bool is_failed_removal(const Finding& finding) {
  return finding.reason == reasons::ContainerStuckTerminating && contains(finding.remedy, "docker rm");
}

ShellCommand suggest_command(const Finding& finding, const Facts& facts, const NodeView& node) {
  if (is_failed_removal(finding))
    return {"docker rm " + shell_word(finding.container), "it fails again until the cause is mended"};
  if (finding.reason == reasons::ContainerFrozen && !finding.path.empty()) return thaw(finding.path);
  const auto process = facts.processes.on_host.find(finding.pid);
  if (process != facts.processes.on_host.end() && !process->second.empty()) {
    const tasks::ProcessInfo& info = process->second.front();
    if (info.state == 'T' && !info.traced) return {cat("kill -CONT ", finding.pid)};
  }
  if (const auto wait = facts.locks.find(finding.pid); wait != facts.locks.end()) {
    const Attribution& holder = wait->second.locks.back().holder;
    return end_holder(holder.pid, holder.unit, node);
  }
  // The narrowest repair is proposed first.
  for (const ProposedAction& proposal : finding.proposals) {
    if (proposal.action == Action::dump) continue;
    if (!proposal.hold.empty()) break;
    ShellCommand command = by_hand(proposal, finding, facts, node);
    if (command.line.empty()) break;
    if (!proposal.disruptive.empty()) command.caution = proposal.disruptive;
    if (command.caution.empty() && proposal.risky)
      command.caution = "it may lose data, or is untried on this runtime";
    return command;
  }
  return {};
}

}  // namespace watchdog::explanation
