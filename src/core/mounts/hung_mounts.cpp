#include "core/mounts/hung_mounts.h"

#include <algorithm>

#include "base/text.h"
#include "core/mounts/findings.h"

namespace watchdog::mounts {
namespace {

// The worker gives up on a mount by itself; the job's own timeout must not strike first.
constexpr Duration reply_margin = 2s;

ProbeTarget target_of(const HungMounts::FileSystem& system) {
  const Mount& mount = system.mounts.front().mount;
  const int pid = system.guest.process.pid;
  return {mount.device, pid == 0 ? mount.point : cat("/proc/", pid, "/root", mount.point)};
}

std::string remedy_for(const Mount& mount, int guest_pid) {
  const std::string command = cat(guest_pid == 0 ? "" : cat("nsenter -m -t ", guest_pid, " "),
                                  "umount -f -l ", shell_word(mount.point));
  if (is_fuse(mount.type)) return cat("restart the FUSE daemon or its CSI driver, or give it up: ", command);
  return cat("bring ", printable(mount.source), " back, or give up what is not yet written: ", command);
}

Finding diagnose_mount(const HungMounts::FileSystem& system, const KnownMount& known,
                       const PodDirectory& pods) {
  const Mount& mount = known.mount;
  const int guest_pid = system.guest.process.pid;
  const std::string scope = guest_pid == 0 ? "" : cat(guest_pid, ":");
  Finding finding = make_finding(Reason::MountHung, cat("hung-mount/", scope, printable(mount.point)),
                                 cat(describe(known, pods), " (", printable(mount.type), ", ",
                                     printable(mount.source), ") ", system.fault),
                                 remedy_for(mount, guest_pid));
  locate(finding, known, pods);
  if (system.mounts.size() > 1)
    finding.evidence.push_back(cat("it is mounted in ", system.mounts.size(), " places"));
  if (guest_pid != 0) {
    // What a container mounts for itself must not be able to make the node escalate.
    finding.severity = Severity::warning;
    finding.pid = guest_pid;
    finding.message += cat(", in the mount namespace of ", describe(system.guest, pods));
    if (finding.pod_uid.empty()) {
      const ContainerFacts container = pods.container(system.guest.container);
      finding.pod = container.pod;
      finding.pod_uid = container.pod_uid;
    }
  }
  return finding;
}

}  // namespace

void HungMounts::note_survey(const Survey& survey) {
  std::map<Device, FileSystem> present;
  for (const KnownMount& known : survey.remote) present[known.mount.device].mounts.push_back(known);
  for (const Guest& guest : survey.guests) {
    if (guest.entrance.pid == 0) continue;
    for (const KnownMount& known : guest.remote) {
      present.emplace(known.mount.device, FileSystem{.mounts = {known}, .guest = guest.occupant});
    }
  }
  for (auto& [device, system] : present) {
    // A pod's own path says more than the driver's staging path.
    std::stable_partition(system.mounts.begin(), system.mounts.end(),
                          [](const KnownMount& it) { return !it.purpose.pod_uid.empty(); });
    if (const auto before = file_systems_.find(device); before != file_systems_.end()) {
      system.fault = before->second.fault;
      system.probed = before->second.probed;
    } else {
      has_new_ = true;
    }
  }
  file_systems_ = std::move(present);
}

void HungMounts::advance(Context& context) {
  if (!watch_.begin(context, has_new_)) return;
  has_new_ = false;
  if (file_systems_.empty()) return watch_.saw({}, context);

  // With very many dead mounts a round does not reach them all, so the longest unasked go first.
  std::multimap<Time, ProbeTarget> by_age;
  for (const auto& [device, system] : file_systems_) by_age.emplace(system.probed, target_of(system));
  MountProbe request{.patience = context.settings(CheckName::mounts).timeout};
  for (auto& [probed, target] : by_age) request.targets.push_back(std::move(target));

  context.ask(request, "node", request.patience + reply_margin,
              [this](Context& later, const Result<MountProbe::Reply>& reply) {
                if (!reply) return watch_.failed(reply.error());
                for (const auto& [device, fault] : *reply) {
                  if (const auto found = file_systems_.find(device); found != file_systems_.end()) {
                    found->second.fault = fault;
                    found->second.probed = later.now;
                  }
                }
                watch_.saw(diagnose(later.node), later);
              });
}

// One finding for each file system, and one more for each further deleted pod that waits on it.
std::vector<Finding> HungMounts::diagnose(const NodeView& node) const {
  std::vector<Finding> findings;
  std::optional<PodDirectory> pods;
  for (const auto& [device, system] : file_systems_) {
    if (system.fault.empty()) continue;
    if (!pods) pods.emplace(node);
    std::set<std::string> named;
    for (const KnownMount& known : system.mounts) {
      const std::string& uid = known.purpose.pod_uid;
      const PodFacts pod = uid.empty() ? PodFacts{} : pods->pod(uid);
      const bool deleted = pod.fate == Fate::deleted;
      if ((!named.empty() && !deleted) || !named.insert(uid).second) continue;
      Finding finding = diagnose_mount(system, known, *pods);
      if (deleted && !pod.running && system.guest.process.pid == 0) {
        finding.offers.push_back(offer_unmount({.folders = folders_of(node),
                                                .known = known,
                                                .containers = pod.containers,
                                                .may_hold_data = true}));
      }
      findings.push_back(std::move(finding));
    }
  }
  return findings;
}

}  // namespace watchdog::mounts
