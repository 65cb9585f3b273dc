#include "engine/reasons.h"

#include <array>

#include "base/text.h"

namespace watchdog {
namespace {

using enum Reason;
using enum Severity;
using C = CheckName;
using K = Condition;

constexpr std::array<ReasonInfo, 32> reasons{{
    {RuntimeDown, "RuntimeDown", C::list, critical, K::runtime, "dump restart", "restart",
     "The socket is missing or refuses, for a streak, while the unit should run."},
    {RuntimeUnresponsive, "RuntimeUnresponsive", C::list, critical, K::runtime, "dump restart", "restart",
     "The list gets no answer, for a streak."},
    {RuntimeSlow, "RuntimeSlow", C::list, warning, K::none, "", "",
     "Answers come late, or most recent probes fail without a streak."},
    {RuntimeCrashLooping, "RuntimeCrashLooping", C::list, critical, K::runtime, "", "",
     "The daemon keeps exiting, and nobody asked it to."},
    {CriUnavailable, "CriUnavailable", C::list, critical, K::runtime, "", "",
     "The kubelet's socket answers, and serves no CRI."},
    {ListTooLarge, "ListTooLarge", C::list, critical, K::none, "", "",
     "The list is over the kubelet's 16 MiB; a warning as it gets near."},
    {KnownBadVersion, "KnownBadVersion", C::list, warning, K::none, "", "",
     "A runtime or runc has a version that is known to wedge."},
    {ShimUnresponsive, "ShimUnresponsive", C::tasks, critical, K::none, "dump kill", "kill",
     "A shim misses a streak."},
    {OciRuntimeHung, "OciRuntimeHung", C::tasks, critical, K::none, "dump kill", "kill",
     "A shim's own runc or crun does not return."},
    {ContainerFrozen, "ContainerFrozen", C::tasks, warning, K::none, "", "",
     "A container's cgroup is frozen, and the runtime does not know it."},
    {GhostContainer, "GhostContainer", C::tasks, critical, K::none, "remove restart", "remove restart",
     "A listed container has no status, or is listed as running with no process."},
    {LeakedShim, "LeakedShim", C::tasks, warning, K::none, "kill", "kill",
     "A shim of this daemon has long had no container."},
    {CniHung, "CniHung", C::tasks, critical, K::none, "dump kill", "kill",
     "A CNI plugin that the runtime started does not return."},
    {ExecTimeout, "ExecTimeout", C::exec, critical, K::none, "", "restart",
     "An exec check misses its deadline, for a streak."},
    {ExecFailed, "ExecFailed", C::exec, warning, K::none, "", "",
     "An exec check exits with an error, or cannot start."},
    {ExecErrorRate, "ExecErrorRate", C::exec, warning, K::none, "", "",
     "The kubelet or the runtime logs many failed execs."},
    {MountBusy, "MountBusy", C::mounts, critical, K::none, "unmount", "unmount kill",
     "A deleted pod's mount cannot be unmounted."},
    {MountHung, "MountHung", C::mounts, critical, K::none, "", "unmount", "A mount does not answer."},
    {MountLeaked, "MountLeaked", C::mounts, warning, K::none, "", "unmount",
     "A deleted pod's mount lives on in another mount namespace."},
    {HostRootMount, "HostRootMount", C::mounts, warning, K::none, "", "",
     "A container mounts / or a daemon's folder without propagation, and so can leak mounts."},
    {MountTableGrowing, "MountTableGrowing", C::mounts, warning, K::none, "", "",
     "A mount table grows without bound."},
    {PodStuckTerminating, "PodStuckTerminating", C::pods, critical, K::pods, "", "",
     "A pod is still there after its grace period; a warning while it only waits, as for a pull or a "
     "finalizer."},
    {PlegStalled, "PlegStalled", C::kubelet, critical, K::none, "", "",
     "The kubelet has not relisted its containers for too long."},
    {KubeletUnresponsive, "KubeletUnresponsive", C::kubelet, critical, K::kubelet, "dump restart", "restart",
     "The kubelet's /healthz misses a streak, and the runtime is well."},
    {NodeFlapping, "NodeFlapping", C::kubelet, warning, K::none, "", "", "The node keeps going NotReady."},
    {ReservationMissing, "ReservationMissing", C::resources, warning, K::none, "", "",
     "Nothing is reserved, for kube or for system."},
    {ReservationExceeded, "ReservationExceeded", C::resources, warning, K::none, "", "",
     "The daemons have long used nearly all that is reserved for them, or more."},
    {DaemonStarved, "DaemonStarved", C::resources, critical, K::reservation, "", "",
     "A daemon waits for CPU, memory or I/O; a warning until a check fails."},
    {DiskFull, "DiskFull", C::resources, critical, K::none, "", "",
     "A daemon's disk is out of bytes or inodes; a warning as it gets near."},
    {PidsLow, "PidsLow", C::resources, critical, K::none, "", "",
     "Process ids are used up; a warning as it gets near."},
    {FdsLow, "FdsLow", C::resources, critical, K::none, "", "",
     "File descriptors are used up; a warning as it gets near."},
    {InotifyLow, "InotifyLow", C::resources, critical, K::none, "", "",
     "Inotify instances or watches are used up; a warning as it gets near."},
}};

constexpr std::array<CheckInfo, 7> checks{{
    {C::list, "list", 5s, 5s, 3, "", "Lists containers on a new connection to each runtime."},
    {C::tasks, "tasks", 55s, 5s, 3, "list pods", "Reaches every shim, and looks at runc and CNI plugins."},
    {C::exec, "exec", 30s, 5s, 3, "list tasks",
     "Runs the policy's exec checks, and counts others' exec errors."},
    {C::pods, "pods", 5s, 5s, 3, "list tasks mounts kubelet",
     "Finds pods that are stuck Terminating, and why."},
    {C::mounts, "mounts", 30s, 5s, 2, "list pods", "Finds busy, leaked and hung mounts."},
    {C::kubelet, "kubelet", 10s, 5s, 3, "list tasks pods",
     "Watches the kubelet's health, its PLEG and the node."},
    {C::resources, "resources", 30s, 5s, 3, "list", "Measures what the daemons use and what they wait for."},
}};

template <class Table, class Id>
constexpr bool is_in_order(const Table& table, Id Table::value_type::*id, Id last) {
  for (std::size_t index = 0; index < table.size(); ++index) {
    if (static_cast<std::size_t>(table[index].*id) != index) return false;
  }
  return table.back().*id == last;
}
static_assert(is_in_order(reasons, &ReasonInfo::reason, InotifyLow));
static_assert(is_in_order(checks, &CheckInfo::check, C::resources));

}  // namespace

std::span<const ReasonInfo> all_reasons() {
  return reasons;
}

std::span<const CheckInfo> all_checks() {
  return checks;
}

const ReasonInfo& info(Reason reason) {
  return reasons.at(static_cast<std::size_t>(reason));
}

const CheckInfo& info(CheckName check) {
  return checks.at(static_cast<std::size_t>(check));
}

std::optional<Reason> find_reason(std::string_view name) {
  for (const ReasonInfo& entry : reasons) {
    if (equal_ignoring_case(entry.name, name)) return entry.reason;
  }
  return std::nullopt;
}

std::optional<CheckName> find_check(std::string_view name) {
  for (const CheckInfo& entry : checks) {
    if (equal_ignoring_case(entry.name, name)) return entry.check;
  }
  return std::nullopt;
}

std::string_view name_of(Reason reason) {
  return info(reason).name;
}

std::string_view name_of(CheckName check) {
  return info(check).name;
}

std::string_view name_of(Verdict verdict) {
  return verdict == Verdict::healthy ? "healthy" : verdict == Verdict::unhealthy ? "unhealthy" : "unknown";
}

std::string_view name_of(Severity severity) {
  return severity == critical ? "critical" : "warning";
}

}  // namespace watchdog
