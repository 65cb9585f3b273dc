#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/mounts/findings.h"
#include "checks/mounts/rules.h"
#include "engine/repairs.h"

namespace watchdog::mounts {
namespace {

constexpr Duration fresh_for = 2min;
// A holder that makes progress is waited for, but not for ever.
constexpr Duration max_active_wait = 10min;
constexpr Duration mappings_pause = 10min;
// A new pod's volumes can be mounted before we hear of the pod, so absence takes a while to mean deletion.
constexpr Duration absence_needed = 15s;

bool may_hold_data(const BusyMount& busy) {
  return busy.known.purpose.kind != MountKind::kubelet_tmpfs ||
         std::ranges::count(busy.holders, HolderKind::submount, &Holder::kind) > 0;
}

std::string remedy_for(const BusyMount& busy) {
  const Holder& holder = busy.holders.front();
  const std::string run = "run: " + nsenter_prefix(busy.known.namespace_pid);
  if (holder.kind == HolderKind::submount) return cat(run, "umount ", shell_word(holder.path));
  const Occupant& who = holder.occupant;
  const std::string stop =
      who.unit.empty() ? cat("end pid ", who.process.pid) : cat("stop ", printable(who.unit));
  return cat(stop, may_hold_data(busy) ? ", or, if nothing that it writes there matters, " : ", or ", run,
             "umount -l ", shell_word(busy.known.mount.point));
}

Finding diagnose_mount(const BusyMount& busy, const NodeView& node, const PodDirectory& pods) {
  const KnownMount& known = busy.known;
  const PodFacts pod = pods.pod(known.purpose.pod_uid);
  const Holder& first = busy.holders.front();
  Finding finding =
      make_finding(reasons::MountBusy, cat("mount/", printable(known.host_path)),
                   cat(describe(known, pods), " is busy: ", describe(first, pods)), remedy_for(busy));
  locate(finding, known, pods);
  finding.goal = Goal::pod_ends;
  finding.pid = first.occupant.process.pid;
  finding.unit = first.occupant.unit;
  for (const Holder& holder : busy.holders) finding.evidence.push_back(describe(holder, pods));
  if (may_hold_data(busy))
    finding.evidence.emplace_back(
        "it may hold data, so it is unmounted only with AllowRisky=yes in [Rule MountBusy]");

  finding.proposals.push_back(offer_unmount({.folders = folders_of(node),
                                             .known = known,
                                             .containers = pod.containers,
                                             .may_hold_data = may_hold_data(busy)}));
  if (!is_node_daemon(first.occupant, node)) {
    ProposedAction& kill = finding.proposals.emplace_back(propose_kill(first.occupant.process));
    kill.risky = true;
    if (first.occupant.traced) kill.hold = cat("pid ", finding.pid, " is under a debugger");
    if (!first.occupant.container.empty())
      kill.disruptive =
          cat(describe(first.occupant, pods), " belongs to a running container, which may stop");
  }
  if (pod.state != PodState::deleted) {
    const std::string doubt = "nothing of the pod runs, but the API server does not say that it is deleted";
    for (ProposedAction& proposal : finding.proposals) proposal.hold = doubt;
    finding.evidence.push_back(doubt);
    // A pod that is only starting has its volumes before it has a sandbox.
    if (pod.containers.empty()) finding.severity = Severity::warning;
  }
  return finding;
}

}  // namespace

void BusyMounts::note_mounted_pods(const Context& context, const std::set<std::string>& mounted_pods) {
  const NodeView& node = context.node;
  const PodDirectory pods(node);
  orphans_.clear();
  for (const std::string& uid : mounted_pods) {
    if (node.pods_current && node.pods.contains(uid)) continue;
    if (pods.pod(uid).state != PodState::live) orphans_.insert(uid);
  }
}

void BusyMounts::update_suspects(const Context& context) {
  const Time last_update = std::max(std::exchange(updated_at_, context.now), context.now - calm_tick);
  std::map<std::string, Time> deadlines;
  for (const std::string& uid : orphans_) deadlines[uid] = context.now;
  for (const auto& [uid, pod] : context.node.pods) {
    if (pod.deleted_at) deadlines[uid] = *pod.deleted_at;
  }

  std::map<std::string, Time> before = std::exchange(suspects_, {});
  const PodDirectory pods(context.node);
  for (const auto& [uid, deadline] : deadlines) {
    // A container whose rootfs is busy stays listed as running, so the end of the grace period counts too.
    const PodFacts pod = pods.pod(uid);
    if (pod.state == PodState::live || (pod.running && context.now < deadline)) continue;
    // The grace period may have ended between two steps.
    const Time since = deadline > last_update ? std::min(deadline, context.now) : context.now;
    suspects_[uid] = before.try_emplace(uid, since).first->second;
  }
}

bool BusyMounts::has_fresh_suspect(const Context& context, Duration min_age) const {
  return std::ranges::any_of(suspects_, [&](const auto& suspect) {
    // A survey often meets a pod that the API server has yet to tell of, or that is just going.
    if (context.node.pods_current && !context.node.pods.contains(suspect.first) && progress_.empty())
      return false;
    const Duration age = context.now - suspect.second;
    return age >= min_age && age < fresh_for;
  });
}

bool BusyMounts::may_be_new(const std::string& uid, const Context& context) const {
  if (context.node.pods.contains(uid)) return false;
  const auto suspect = suspects_.find(uid);
  return suspect == suspects_.end() || context.now - suspect->second < absence_needed;
}

void BusyMounts::advance(Context& context) {
  update_suspects(context);
  // Most pods are gone within moments, and are not worth a search.
  const Duration recheck = context.policy.duration(keys::recheck);
  const auto is_recent = [&](const auto& suspect) { return context.now < suspect.second + recheck; };
  if (suspects_.empty() ||
      (watch.informed() && progress_.empty() && std::ranges::all_of(suspects_, is_recent))) {
    for (const auto& [uid, since] : suspects_) context.wake_at(since + recheck + alert_tick);
    progress_.clear();
    return watch.skip();
  }
  if (!watch.due(context, has_fresh_suspect(context, recheck))) return;

  HolderSearch request{.folders = folders_of(context.node),
                       .read_mappings = context.now >= skip_mappings_until_};
  const PodDirectory pods(context.node);
  for (const auto& [uid, since] : suspects_) request.pods[uid] = pods.pod(uid).containers;
  watch.probe.start(context, request, context.settings(checks::mounts).timeout,
                    [this](Context& later, const Result<HolderSearch::Reply>& reply) {
                      if (reply) diagnose(*reply, later);
                      // Reading the mappings of a process that is stuck in a page fault blocks as well.
                      if (reply.failed_with(ErrorKind::stuck))
                        skip_mappings_until_ = later.now + mappings_pause;
                    });
}

void BusyMounts::diagnose(const std::vector<BusyMount>& mounts, const Context& context) {
  const Duration wait = context.confirmation(context.policy.duration(keys::busy_wait));
  const PodDirectory pods(context.node);
  std::map<int, Progress> before = std::exchange(progress_, {});
  bool undecided = false;
  std::vector<Finding> findings;
  for (const BusyMount& busy : mounts) {
    // The kubelet does not touch the volumes until the runtime says that the pod has stopped.
    const PodFacts pod = pods.pod(busy.known.purpose.pod_uid);
    const bool too_early = pod.running && busy.known.purpose.kind != MountKind::rootfs;
    if (pod.state == PodState::live || too_early || busy.holders.empty()) continue;

    const int id = busy.known.mount.id;
    Progress& seen = progress_[id] = before.try_emplace(id, Progress{context.now, context.now}).first->second;
    if (std::exchange(seen.activity, busy.activity) != busy.activity || busy.syncing)
      seen.last_active = context.now;
    const bool idle = context.now - seen.last_active >= wait;
    if (idle || context.now - seen.first_seen >= std::max(wait, max_active_wait)) seen.overdue = true;

    // Detaching a copy of a secret takes nothing from its holder. Any other repair cuts the holder's work
    // short.
    Finding finding = diagnose_mount(busy, context.node, pods);
    if (may_hold_data(busy) && !seen.overdue) {
      finding.severity = Severity::warning;
      finding.message += "; waiting for it to let go";
      undecided = true;
    }
    for (ProposedAction& proposal : finding.proposals) {
      proposal.due = !may_be_new(busy.known.purpose.pod_uid, context);
      if (proposal.risky && proposal.hold.empty() && !idle) {
        proposal.hold = cat("the holder has not been idle for ", wait, ", and may finish by itself");
      }
    }
    findings.push_back(std::move(finding));
  }
  watch.update(std::move(findings), context, undecided);
}

}  // namespace watchdog::mounts
