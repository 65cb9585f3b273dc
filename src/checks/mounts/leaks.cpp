#include "checks/mounts/leaks.h"

#include <algorithm>

#include "base/text.h"
#include "checks/mounts/findings.h"
#include "checks/mounts/reasons.h"

namespace watchdog::mounts {
namespace {

// On an old kernel one container can keep hundreds. The rest come into view as these are released.
constexpr std::size_t max_leaks_per_namespace = 20;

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

Finding diagnose_host_root(const ForeignNamespace& foreign, const PodDirectory& pods) {
  const Occupant& occupant = foreign.occupant;
  const ContainerFacts container = pods.container(occupant.container);
  Finding finding = make_finding(
      reasons::HostRootMount,
      cat("host-root/", occupant.container.empty() ? cat(foreign.entrance.id) : occupant.container),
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
  const std::string unmount = cat(" umount -l ", shell_word(copy.mount.point));
  if (foreign.entrance.pid == 0)
    return cat("run: nsenter --mount=", shell_word(foreign.entrance.pin), unmount);
  return cat("restart the holder, or run: nsenter -m -t ", foreign.entrance.pid, unmount, "; to prevent it, ",
             propagation_fix(foreign.occupant, pods));
}

Finding diagnose_leak(const KnownMount& copy, const ForeignNamespace& foreign, const NodeView& node,
                      const PodDirectory& pods) {
  const Occupant& occupant = foreign.occupant;
  Finding finding = make_finding(
      reasons::MountLeaked, cat("leaked-mount/", foreign.entrance.id, printable(copy.host_path)),
      cat(describe(copy, pods), " is unmounted on the host, but lives on in ", describe(foreign, pods)),
      remedy_for_leak(copy, foreign, pods));
  locate(finding, copy, pods);
  finding.pid = occupant.process.pid;
  finding.unit = occupant.unit;
  if (!occupant.container.empty()) finding.container = occupant.container;
  finding.evidence.push_back(cat("mnt:[", foreign.entrance.id, "] has it at ", printable(copy.mount.point)));
  finding.proposals.push_back(offer_unmount(
      {.folders = folders_of(node), .known = copy, .foreign = foreign.entrance, .may_hold_data = true}));
  return finding;
}

}  // namespace

std::vector<Finding> diagnose_leaks(const Survey& survey, const NodeView& node) {
  std::vector<Finding> findings;
  if (survey.foreign_namespaces.empty()) return findings;
  const PodDirectory pods(node);
  for (const ForeignNamespace& foreign : survey.foreign_namespaces) {
    if (!foreign.unpropagated.empty()) findings.push_back(diagnose_host_root(foreign, pods));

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

}  // namespace watchdog::mounts
