#include "base/text.h"
#include "checks/mounts/findings.h"
#include "checks/mounts/rules.h"

// The findings that the mount tables alone give: leaked copies, and tables that grow.
namespace watchdog::mounts {
namespace {

// On an old kernel one container can keep hundreds. The rest come into view as these are released.
constexpr std::size_t max_leaks_per_namespace = 20;
constexpr Duration usual_list_delay = 15s;

// Such a mount may have been made in that namespace on purpose, and never have been on the host.
bool is_in_use(const Purpose& purpose, const NodeView& node, const PodDirectory& pods) {
  if (purpose.kind == MountKind::rootfs) return pods.container(purpose.container).running;
  // Only the kubelet makes these, on the host, so a leftover is a leak even if nobody can tell the pod's
  // state.
  if (purpose.kind == MountKind::kubelet_tmpfs && !node.pods_current) return false;
  const PodFacts pod = pods.pod(purpose.pod_uid);
  // A deleted pod still needs its data during its hooks and its grace period.
  return pod.state == PodState::live || (pod.running && purpose.kind == MountKind::volume);
}

std::string propagation_fix(const Occupant& occupant, const PodDirectory& pods) {
  if (!pods.container(occupant.container).pod.empty()) {
    return "set mountPropagation: HostToContainer on that container's volumeMount of the host's folder";
  }
  if (occupant.container.empty() && !occupant.unit.empty()) {
    return cat("give ", printable(occupant.unit), " a mount namespace that is a slave of the host's");
  }
  return "mount the host's folder with rslave propagation (in a pod, mountPropagation: HostToContainer)";
}

// The pod, and with it the remedy, is known only once the runtime has listed the container.
bool awaits_list(const Occupant& occupant, const PodDirectory& pods, Time now) {
  return !occupant.container.empty() && pods.container(occupant.container).name.empty() &&
         now < occupant.started + usual_list_delay;
}

Finding diagnose_host_root(const ForeignNamespace& foreign, const PodDirectory& pods) {
  const Occupant& occupant = foreign.occupant;
  const ContainerFacts container = pods.container(occupant.container);
  Finding finding = make_finding(
      reasons::HostRootMount,
      cat("host-root/", occupant.container.empty() ? cat(foreign.ref.id) : occupant.container),
      cat(describe(occupant, pods), " mounts the host's ", printable(foreign.unpropagated), " at ",
          printable(foreign.unpropagated_at), " without propagation, so it keeps the mounts of deleted pods"),
      propagation_fix(occupant, pods));
  finding.pod = container.pod;
  finding.pod_uid = container.pod_uid;
  finding.container = occupant.container;
  finding.path = foreign.unpropagated;
  finding.pid = occupant.process.pid;
  return finding;
}

std::string remedy_for_leak(const KnownMount& copy, const ForeignNamespace& foreign,
                            const PodDirectory& pods) {
  // Under nsenter, root would run the container's own umount program.
  const std::string unmount = cat(" -c -i -l ", shell_word(copy.mount.point));
  if (foreign.ref.pid == 0) return cat("run: umount -N ", shell_word(foreign.ref.pin), unmount);
  return cat("restart the holder, or run: umount -N ", foreign.ref.pid, unmount, "; to prevent it, ",
             propagation_fix(foreign.occupant, pods));
}

Finding diagnose_leak(const KnownMount& copy, const ForeignNamespace& foreign, const NodeView& node,
                      const PodDirectory& pods) {
  const Occupant& occupant = foreign.occupant;
  Finding finding = make_finding(
      reasons::MountLeaked, cat("leaked-mount/", foreign.ref.id, printable(copy.host_path)),
      cat(describe(copy, pods), " is unmounted on the host, but lives on in ", describe(foreign, pods)),
      remedy_for_leak(copy, foreign, pods));
  locate(finding, copy, pods);
  finding.pid = occupant.process.pid;
  finding.unit = occupant.unit;
  if (!occupant.container.empty()) finding.container = occupant.container;
  finding.evidence.push_back(cat("mnt:[", foreign.ref.id, "] has it at ", printable(copy.mount.point)));
  finding.proposals.push_back(offer_unmount(
      {.folders = folders_of(node), .known = copy, .foreign = foreign.ref, .may_hold_data = true}));
  if (const auto refusal = foreign.refusals.find(copy.mount.id); refusal != foreign.refusals.end())
    finding.proposals.back().hold = refusal->second;
  return finding;
}

Finding describe_table(const std::string& subject, const std::string& owner, const TableSize& size,
                       const TableLimits& limits) {
  Finding finding = make_finding(
      reasons::MountTableGrowing, cat("mount-table/", subject),
      cat(owner, " has ", count_of(size.total, "mount")),
      "find what mounts without unmounting; a table that doubles comes from a restarting container with "
      "Bidirectional mounts that overlap");
  if (size.tallest_stack > limits.stack) {
    finding.path = size.stacked_at;
    finding.message += cat(", ", size.tallest_stack, " of them stacked on ", printable(size.stacked_at));
  }
  return finding;
}

}  // namespace

std::vector<Finding> diagnose_leaks(const Survey& survey, const NodeView& node, Time now) {
  std::vector<Finding> findings;
  if (survey.foreign_namespaces.empty()) return findings;
  const PodDirectory pods(node);
  for (const ForeignNamespace& foreign : survey.foreign_namespaces) {
    if (!foreign.unpropagated.empty() && !awaits_list(foreign.occupant, pods, now))
      findings.push_back(diagnose_host_root(foreign, pods));

    std::set<int> parents;
    for (const KnownMount& copy : foreign.copies) parents.insert(copy.mount.parent);
    std::size_t leaks = 0;
    for (const KnownMount& copy : foreign.copies) {
      // What is mounted inside a copy goes first.
      if (is_in_use(copy.purpose, node, pods) || parents.contains(copy.mount.id)) continue;
      if (++leaks > max_leaks_per_namespace) break;
      findings.push_back(diagnose_leak(copy, foreign, node, pods));
      if (survey.copies_block_removal) {
        // On other kernels the copy does not keep the pod, so its release is all that there is to prove.
        if (!findings.back().pod_uid.empty()) findings.back().goal = Goal::pod_ends;
        findings.back().message +=
            "; on this kernel, removing its folder fails with \"device or resource busy\"";
      }
    }
  }
  return findings;
}

TableLimits table_limits(const Policy& policy) {
  return {.total = static_cast<std::size_t>(policy.number(keys::max_mounts)),
          .stack = static_cast<std::size_t>(policy.number(keys::max_stack))};
}

std::vector<Finding> TableGrowth::diagnose(const Survey& survey, const Context& context) {
  const TableLimits limits = table_limits(context.policy);
  while (!lows_.empty() && lows_.back().second >= survey.size.unrelated) lows_.pop_back();
  lows_.emplace_back(context.now, survey.size.unrelated);
  while (context.now - lows_.front().first > context.policy.duration(keys::growth_window)) lows_.pop_front();
  const auto [low_at, low] = lows_.front();
  const std::size_t growth = survey.size.unrelated - low;
  const bool grows = growth > static_cast<std::size_t>(context.policy.number(keys::max_growth));
  if (grows || is_oversized(survey.size, limits)) {
    Finding finding = describe_table("host", "the host", survey.size, limits);
    if (grows) finding.message += cat(", and has gained ", growth, " in ", context.now - low_at);
    // Every namespace that follows the host has grown with it.
    return {finding};
  }

  std::vector<Finding> findings;
  for (const ForeignNamespace& foreign : survey.foreign_namespaces) {
    if (!is_oversized(foreign.size, limits)) continue;
    const std::string owner = describe(foreign, PodDirectory(context.node));
    findings.push_back(describe_table(cat(foreign.ref.id), owner, foreign.size, limits));
    findings.back().pid = foreign.occupant.process.pid;
    findings.back().container = foreign.occupant.container;
  }
  return findings;
}

}  // namespace watchdog::mounts
