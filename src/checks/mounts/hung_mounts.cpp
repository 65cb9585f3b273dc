#include <algorithm>

#include "base/text.h"
#include "checks/mounts/findings.h"
#include "checks/mounts/rules.h"

namespace watchdog::mounts {
namespace {

using FileSystem = HungMounts::FileSystem;

// The worker gives up on a mount by itself; the job's own timeout must not strike first.
constexpr Duration reply_margin = 2s;
// No other mount is probed again until the slowest has answered or timed out.
constexpr Duration max_probe_time = 2min;

ProbeTarget target_of(const FileSystem& system) {
  const Mount& mount = system.mounts.front().mount;
  const int pid = system.foreign.process.pid;
  ProbeTarget target{mount.device, pid == 0 ? mount.point : cat("/proc/", pid, "/root", mount.point)};
  for (const KnownMount& known : system.mounts) {
    if (!known.purpose.pod_uid.empty()) target.pods.insert(known.purpose.pod_uid);
  }
  return target;
}

bool is_slow(const ProbeResult& result, const Context& context) {
  return result.fault.empty() && result.latency > context.settings(checks::mounts).timeout;
}

Duration hung_wait(const Context& context) {
  return context.confirmation(context.policy.duration(keys::hung_wait));
}

bool is_within_wait(const FileSystem& system, const Context& context) {
  return system.failing_since && context.now - *system.failing_since < hung_wait(context);
}

// GCS FUSE and others mount a pod's volume first, and serve it from a sidecar once that has started.
bool awaits_sidecar(const FileSystem& system) {
  return system.result.awaits_server && !system.mounts.front().purpose.pod_uid.empty();
}

// What a mount that does not answer well may only be waiting for; empty if it is hung.
std::string explain_wait(const FileSystem& system, const KnownMount& known, const PodFacts& pod,
                         const Context& context) {
  if (!system.failing_since) return "its server";
  if (awaits_sidecar(system) && pod.state != PodState::deleted) return "its server to start";
  // A sidecar may end before the pod's other containers do.
  const auto in_api = context.node.pods.find(known.purpose.pod_uid);
  if (is_fuse(known.mount.type) && pod.running && in_api != context.node.pods.end() &&
      in_api->second.deleted_at > context.now) {
    return "the end of the pod's grace period";
  }
  return is_within_wait(system, context) ? "its server" : "";
}

std::string remedy_for(const KnownMount& known, int foreign_pid) {
  const Mount& mount = known.mount;
  // Under nsenter, root would run the container's own umount program.
  const std::string umount =
      foreign_pid != 0 ? cat("umount -N ", foreign_pid) : nsenter_prefix(known.namespace_pid) + "umount";
  // -c and -i keep it from asking the dead server. -f would fail the calls of all who share the file system.
  const std::string command = cat(umount, " -c -i -l ", shell_word(mount.point));
  if (is_fuse(mount.type)) return cat("restart the FUSE daemon or its CSI driver, or give it up: ", command);
  return cat("bring ", printable(mount.source), " back, or give up what is not yet written: ", command);
}

Finding diagnose_mount(const FileSystem& system, const KnownMount& known, const PodDirectory& pods) {
  const Mount& mount = known.mount;
  const int foreign_pid = system.foreign.process.pid;
  const ProbeResult& result = system.result;
  const std::string fault = result.fault.empty() ? cat("takes ", result.latency, " to answer") : result.fault;
  const std::string scope = foreign_pid == 0 ? "" : cat(foreign_pid, ":");
  Finding finding = make_finding(
      reasons::MountHung, cat("hung-mount/", scope, printable(mount.point)),
      cat(describe(known, pods), " (", printable(mount.type), ", ", printable(mount.source), ") ", fault),
      remedy_for(known, foreign_pid));
  locate(finding, known, pods);
  if (system.mounts.size() > 1)
    finding.evidence.push_back(cat("it is mounted in ", system.mounts.size(), " places"));
  if (foreign_pid != 0) {
    // What a container mounts for itself must not be able to make the node escalate.
    finding.severity = Severity::warning;
    finding.pid = foreign_pid;
    finding.message += cat(", in the mount namespace of ", describe(system.foreign, pods));
    if (finding.pod_uid.empty()) {
      const ContainerFacts container = pods.container(system.foreign.container);
      finding.pod = container.pod;
      finding.pod_uid = container.pod_uid;
    }
  }
  return finding;
}

// One finding for the file system, and one more for each further deleted pod that waits on it.
void diagnose(const FileSystem& system, const Context& context, std::vector<Finding>& findings) {
  const NodeView& node = context.node;
  const PodDirectory pods(node);
  std::set<std::string> named;
  for (const KnownMount& known : system.mounts) {
    const std::string& uid = known.purpose.pod_uid;
    const PodFacts pod = uid.empty() ? PodFacts{} : pods.pod(uid);
    const bool deleted = pod.state == PodState::deleted;
    if (awaits_sidecar(system) && !deleted && !pod.started) break;
    if ((!named.empty() && !deleted) || !named.insert(uid).second) continue;
    Finding finding = diagnose_mount(system, known, pods);
    if (const std::string wait = explain_wait(system, known, pod, context); !wait.empty()) {
      finding.severity = Severity::warning;
      finding.message += "; waiting for " + wait;
    } else if (deleted && !pod.running && system.foreign.process.pid == 0) {
      finding.goal = Goal::pod_ends;
      finding.proposals.push_back(offer_unmount({.folders = folders_of(node),
                                                 .known = known,
                                                 .containers = pod.containers,
                                                 .may_hold_data = true}));
      if (system.result.pods_with_process.contains(uid))
        finding.proposals.back().hold = "its pod still has a process";
    }
    findings.push_back(std::move(finding));
  }
}

}  // namespace

void HungMounts::note_survey(const Survey& survey) {
  std::map<Device, FileSystem> present;
  for (const KnownMount& known : survey.remote) present[known.mount.device].mounts.push_back(known);
  for (const ForeignNamespace& foreign : survey.foreign_namespaces) {
    if (foreign.ref.pid == 0) continue;
    for (const KnownMount& known : foreign.remote) {
      present.emplace(known.mount.device, FileSystem{.mounts = {known}, .foreign = foreign.occupant});
    }
  }
  for (auto& [device, system] : present) {
    // A pod's own path says more than the driver's staging path.
    std::stable_partition(system.mounts.begin(), system.mounts.end(),
                          [](const KnownMount& it) { return !it.purpose.pod_uid.empty(); });
    if (const auto before = file_systems_.find(device); before != file_systems_.end()) {
      system.result = before->second.result;
      system.failing_since = before->second.failing_since;
      system.probed = before->second.probed;
    } else {
      has_new_ = true;
    }
  }
  file_systems_ = std::move(present);
}

void HungMounts::advance(Context& context) {
  if (file_systems_.empty()) return watch.skip();
  if (!watch.due(context, has_new_)) return;
  has_new_ = false;

  // With very many dead mounts a round does not reach them all, so the longest unasked go first.
  std::multimap<Time, ProbeTarget> by_age;
  MountProbe request{.timeout = context.settings(checks::mounts).timeout};
  for (const auto& [device, system] : file_systems_) {
    by_age.emplace(system.probed, target_of(system));
    request.namespace_pid = std::max(request.namespace_pid, system.mounts.front().namespace_pid);
    // Only a longer probe can tell a slow server from a dead one.
    if ((system.failing_since && !system.result.awaits_server) || is_slow(system.result, context)) {
      request.timeout = std::max(request.timeout, std::min(hung_wait(context), max_probe_time));
    }
  }
  for (auto& [probed, target] : by_age) request.targets.push_back(std::move(target));

  watch.probe.start(context, request, request.timeout + reply_margin,
                    [this](Context& later, const Result<MountProbe::Reply>& reply) {
                      if (reply) record(*reply, later);
                    });
}

void HungMounts::record(const MountProbe::Reply& results, const Context& context) {
  std::vector<Finding> findings;
  bool undecided = false;
  for (auto& [device, system] : file_systems_) {
    if (const auto found = results.find(device); found != results.end()) {
      const ProbeResult& result = found->second;
      // A server that has only just started gets its full time.
      if (result.fault.empty() || result.awaits_server != system.result.awaits_server)
        system.failing_since.reset();
      if (!result.fault.empty() && !system.failing_since) system.failing_since = watch.probe.started_at();
      system.result = result;
      system.probed = context.now;
    }
    if (system.failing_since || is_slow(system.result, context)) diagnose(system, context, findings);
    undecided = undecided || is_within_wait(system, context);
  }
  watch.update(std::move(findings), context, undecided);
}

}  // namespace watchdog::mounts
