// Turns the repair that a finding proposes into a command for the operator. It is pasted as root, so it does
// no more than that repair would, and its caution says what it costs.
#include <algorithm>

#include "checks/mounts/findings.h"
#include "checks/mounts/reasons.h"
#include "checks/tasks/reasons.h"
#include "engine/repairs.h"
#include "explain/explanation.h"

namespace watchdog::explanation {
namespace {

using mounts::shell_word;

template <class Request>
std::optional<Request> request_of(const ProposedAction& proposal) {
  if (proposal.job.kind != Request::kind) return std::nullopt;
  return wire::decode<Request>(proposal.job.request).value_or({});
}

// Never their units: one may hold the operator's own session, and its stop may take other units along.
ShellCommand end_holders(const std::vector<Attribution>& holders, const NodeView& node) {
  std::string line = "kill";
  std::vector<std::string> names;
  for (const Attribution& holder : holders) {
    if (mounts::is_node_daemon({.process = {holder.pid}, .unit = holder.unit}, node)) return {};
    line += cat(' ', holder.pid);
    names.push_back(describe(holder, node));
  }
  return {line, cat("it ends ", join(names, ", "), ", whose work is cut short")};
}

// A holder that merely has another locked file open may not be waiting for it.
ShellCommand free_lock(const LockWait& wait, const NodeView& node) {
  if (wait.locks.front().guessed) return {};
  const auto unsure = std::ranges::find(wait.locks.begin() + 1, wait.locks.end(), true, &HeldLock::polled);
  return end_holders({std::prev(unsure)->holder}, node);
}

ShellCommand free_mount(const Finding& finding, const mounts::UnmountRequest& request, const Facts& facts,
                        const NodeView& node) {
  // In a container's namespace, the container decides where a path leads.
  if (request.foreign.id != 0) return {};
  const mounts::KnownMount& known = request.known;
  const std::string umount = mounts::nsenter_prefix(known.namespace_pid) + "umount ";
  // -c and -i keep it from asking the dead server. -f would fail the calls of all who share the file system.
  if (finding.reason == reasons::MountHung)
    return {umount + "-c -i -l " + shell_word(known.mount.point),
            "what has not been written yet may be lost"};
  if (!request.may_hold_data)
    return {umount + "-l " + shell_word(known.mount.point),
            "nothing stops; the holder keeps what it has open"};
  const auto busy = std::ranges::find(facts.mounts, known.mount.id,
                                      [](const mounts::BusyMount& each) { return each.known.mount.id; });
  if (busy == facts.mounts.end() || busy->holders.empty()) return {};
  std::vector<Attribution> holders;
  for (const auto& [kind, who, path] : busy->holders) {
    if (who.traced) return {};
    if (kind != mounts::HolderKind::submount)
      holders.push_back({who.process.pid, who.command, who.unit, who.container});
  }
  if (!holders.empty()) return end_holders(holders, node);
  return {umount + shell_word(busy->holders.front().path), "if that submount is a tmpfs, its files are lost"};
}

// The caller waits for every process that holds a call's pipes, so its helpers have to go too.
std::string kill_line(const std::vector<ProcessId>& processes, const Facts& facts) {
  std::set<int> pids;
  for (const ProcessId process : processes) {
    pids.insert(process.pid);
    if (!facts.processes.on_host.contains(process.pid)) continue;
    for (const tasks::ProcessInfo& helper : facts.processes.on_host.at(process.pid))
      pids.insert(helper.id.pid);
  }
  std::string line = "kill -9";
  for (const int pid : pids) line += cat(' ', pid);
  return line;
}

ShellCommand restart_daemon(const RestartRequest& request, const Facts& facts) {
  const std::string unit = shell_word(request.unit);
  // Without the job mode, every unit that has Requires= on it is restarted too, Docker among them.
  return {
      cat(request.kill_first.empty() ? "" : kill_line(request.kill_first, facts) + "; ",
          request.main.pid == 0 ? cat("systemctl reset-failed ", unit, "; ") : "",
          "systemctl restart --job-mode=ignore-requirements ", unit),
      cat("a daemon that is only slow needs no restart; a unit with BindsTo= on it has to be started again",
          request.containerd.root.empty() ? "" : "; a container that has exited meanwhile may get code 255")};
}

std::string client_of(const Runtime& runtime) {
  return cat(runtime.endpoint.kind == RuntimeKind::docker ? "docker -H " : "crictl -r ",
             shell_word("unix://" + runtime.endpoint.socket));
}

ShellCommand by_hand(const ProposedAction& proposal, const Finding& finding, const Facts& facts,
                     const NodeView& node) {
  if (const auto request = request_of<RestartRequest>(proposal)) return restart_daemon(*request, facts);
  if (const auto request = request_of<mounts::UnmountRequest>(proposal))
    return free_mount(finding, *request, facts, node);
  if (const auto request = request_of<KillRequest>(proposal))
    return {kill_line({request->process}, facts), "whatever still runs under that shim is killed"};
  if (const auto request = request_of<tasks::KillHelpersRequest>(proposal))
    return {kill_line(request->processes, facts), "the call fails, although it might still have finished"};
  const Runtime* runtime = node.find_runtime(finding.runtime);
  if (runtime == nullptr) return {};
  const std::string id = shell_word(finding.container);
  if (const auto request = request_of<tasks::RemoveRequest>(proposal)) {
    return {cat(client_of(*runtime), request->record.sandbox ? " rmp " : " rm ", id),
            "its record and its files are deleted; crictl refuses if it gets no status at all"};
  }
  if (!request_of<tasks::ReplayExitRequest>(proposal)) return {};
  // A stop turns the restart policy off.
  if (finding.goal == Goal::container_runs)
    return {cat(client_of(*runtime), " restart ", id), "it runs again, as its restart policy asks"};
  return {cat(client_of(*runtime), " stop ", id),
          "it is not started again, even with on-failure; if it was run with --rm, its files are deleted"};
}

ShellCommand thaw(const std::vector<std::string>& files) {
  std::vector<std::string> writes;
  writes.reserve(files.size());
  for (const std::string& file : files)
    writes.push_back(cat("echo ", file.ends_with(".state") ? "THAWED" : "0", " >", shell_word(file)));
  if (writes.empty()) return {};
  return {join(writes, "; "),
          "all of that cgroup runs again, which spoils a checkpoint or a backup that froze it"};
}

}  // namespace

bool is_failed_removal(const Finding& finding) {
  return finding.reason == reasons::ContainerStuckTerminating && contains(finding.remedy, "docker rm");
}

ShellCommand suggest_command(const Finding& finding, const Facts& facts, const NodeView& node) {
  if (const Runtime* docker = node.find_runtime(finding.runtime);
      docker != nullptr && is_failed_removal(finding)) {
    return {cat(client_of(*docker), " rm ", shell_word(finding.container)),
            "its files are deleted, as was asked; it fails again until the cause is mended"};
  }
  const Processes& processes = facts.processes;
  if (finding.reason == reasons::ContainerFrozen) {
    const auto files = processes.frozen_by.find(finding.container);
    return files == processes.frozen_by.end() ? ShellCommand{} : thaw(files->second);
  }
  // A daemon, a shim or a call. A process of the workload may share a locked file, and not wait for it.
  if (const auto own = processes.on_host.find(finding.pid);
      own != processes.on_host.end() && !own->second.empty()) {
    if (own->second.front().state == 'T' && !own->second.front().traced)
      return {cat("kill -CONT ", finding.pid), "nothing stops, but someone may have stopped it on purpose"};
    if (facts.locks.contains(finding.pid)) return free_lock(facts.locks.at(finding.pid), node);
  }
  // The narrowest repair is proposed first.
  const auto proposal = std::ranges::find_if(
      finding.proposals, [](const ProposedAction& it) { return it.action != Action::dump; });
  if (proposal == finding.proposals.end() || !proposal->hold.empty()) return {};
  ShellCommand command = by_hand(*proposal, finding, facts, node);
  if (!command.line.empty() && !proposal->disruptive.empty())
    command.caution.insert(0, proposal->disruptive + "; ");
  return command;
}

// With the uid, the API server refuses it for a later pod of that name, or for one of another cluster.
ShellCommand remove_finalizers(const PodObject& pod) {
  if (shell_word(pod.api_uid) != pod.api_uid) return {};
  return {cat("kubectl patch pod -n ", shell_word(folder_of(pod.name)), ' ', shell_word(base_name(pod.name)),
              R"( --type=merge -p '{"metadata":{"uid":")", pod.api_uid, R"(","finalizers":null}}')"),
          "whatever their controllers were to clean up stays behind"};
}

}  // namespace watchdog::explanation
