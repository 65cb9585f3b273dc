#include "checks/mounts/findings.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace watchdog::mounts {
namespace {

constexpr Duration unmount_timeout = 15s;

std::string container_name(const std::string& id, const PodDirectory& pods) {
  const std::string name = pods.container(id).name;
  return cat("container ", printable(name.empty() ? id.substr(0, 12) : name));
}

bool is_plain(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("/._-~:@+", {&letter, 1});
}

}  // namespace

std::string describe(const KnownMount& known, const PodDirectory& pods) {
  const Purpose& purpose = known.purpose;
  if (purpose.kind == MountKind::other) return cat("the mount at ", printable(known.mount.point));
  std::string text = purpose.kind == MountKind::rootfs
                         ? cat("the root file system of ", container_name(purpose.container, pods))
                         : cat("volume \"", printable(purpose.volume), '"');
  if (const std::string uid = pods.owner_of(purpose); !uid.empty()) {
    const std::string name = pods.pod(uid).name;
    text += cat(" of ", printable(name.empty() ? "pod " + uid : name));
  }
  return text;
}

std::string describe(const Occupant& occupant, const PodDirectory& pods) {
  std::vector<std::string> facts{printable(occupant.command)};
  if (!occupant.container.empty()) {
    const std::string pod = pods.container(occupant.container).pod;
    facts.push_back(cat(container_name(occupant.container, pods), pod.empty() ? "" : " of ", printable(pod)));
  } else if (!occupant.unit.empty()) {
    facts.push_back(printable(occupant.unit));
  }
  return cat("pid ", occupant.process.pid, " (", join(facts, ", "), ")");
}

std::string describe(const ForeignNamespace& foreign, const PodDirectory& pods) {
  if (foreign.ref.pid == 0) return cat("the mount namespace that is bound to ", printable(foreign.ref.pin));
  return cat("the mount namespace of ", describe(foreign.occupant, pods));
}

std::string describe(const Holder& holder, const PodDirectory& pods) {
  const std::string who = describe(holder.occupant, pods);
  const std::string path = printable(holder.path);
  switch (holder.kind) {
    case HolderKind::cwd:
      return cat(who, " has its working directory (cwd) in it");
    case HolderKind::root:
      return cat(who, " has its root directory in it");
    case HolderKind::fd:
      return cat(who, " has an open file (fd) in it, ", path);
    case HolderKind::mapping:
      return cat(who, " has a memory mapping of ", path);
    case HolderKind::submount:
      break;
  }
  return cat("it has a submount at ", path);
}

// A shim is in its runtime's unit.
bool is_node_daemon(const Occupant& who, const NodeView& node) {
  const auto is_it = [&who](const auto& daemon) {
    return who.process.pid == daemon.process.pid || (!who.unit.empty() && who.unit == daemon.unit);
  };
  return who.process.pid <= 1 || (node.kubelet && is_it(*node.kubelet)) ||
         std::ranges::any_of(node.runtimes, is_it);
}

std::string shell_word(std::string_view path) {
  if (std::ranges::all_of(path, is_plain)) return std::string(path);
  std::string word = "$'";
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    word += is_plain(letter) || letter == ' ' ? cat(letter) : cat('\\', byte / 64, byte / 8 % 8, byte % 8);
  }
  return word + "'";
}

std::string nsenter_prefix(int pid) {
  return pid == 0 ? "" : cat("nsenter -m -t ", pid, " ");
}

void locate(Finding& finding, const KnownMount& known, const PodDirectory& pods) {
  finding.path = known.host_path.empty() ? known.mount.point : known.host_path;
  finding.container = known.purpose.container;
  finding.pod_uid = pods.owner_of(known.purpose);
  if (!finding.pod_uid.empty()) finding.pod = pods.pod(finding.pod_uid).name;
}

ProposedAction offer_unmount(const UnmountRequest& request) {
  return {.action = Action::unmount,
          .job = make_job(request, cat(request.known.mount.id), unmount_timeout),
          .risky = request.may_hold_data || request.foreign.id != 0};
}

}  // namespace watchdog::mounts
