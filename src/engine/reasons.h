#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/time.h"

namespace watchdog {

enum class Verdict { healthy, unhealthy, unknown };
enum class Severity { warning, critical };
enum class CheckName { list, tasks, exec, pods, mounts, kubelet, resources };
enum class Condition { none, runtime, kubelet, pods, reservation };

enum class Reason {
  RuntimeDown,
  RuntimeUnresponsive,
  RuntimeSlow,
  RuntimeCrashLooping,
  CriUnavailable,
  ListTooLarge,
  KnownBadVersion,
  ShimUnresponsive,
  OciRuntimeHung,
  ContainerFrozen,
  GhostContainer,
  LeakedShim,
  CniHung,
  ExecTimeout,
  ExecFailed,
  ExecErrorRate,
  MountBusy,
  MountHung,
  MountLeaked,
  HostRootMount,
  MountTableGrowing,
  PodStuckTerminating,
  PlegStalled,
  KubeletUnresponsive,
  NodeFlapping,
  ReservationMissing,
  ReservationExceeded,
  DaemonStarved,
  DiskFull,
  PidsLow,
  FdsLow,
  InotifyLow,
};

struct ReasonInfo {
  Reason reason;
  std::string_view name;
  CheckName check;
  Severity severity;  // The usual one; a finding may differ.
  Condition condition;
  std::string_view default_actions;  // As written after Actions=.
  std::string_view repairs;          // Which of restart, kill, remove and unmount can apply.
  std::string_view raised_when;
};

struct CheckInfo {
  CheckName check;
  std::string_view name;
  Duration period;
  Duration timeout;
  int failure_threshold;
  std::string_view needs;  // The other checks whose observations it builds on.
  std::string_view summary;
};

std::span<const ReasonInfo> all_reasons();
std::span<const CheckInfo> all_checks();
const ReasonInfo& info(Reason reason);
const CheckInfo& info(CheckName check);

// Letter case does not matter.
std::optional<Reason> find_reason(std::string_view name);
std::optional<CheckName> find_check(std::string_view name);

std::string_view name_of(Reason reason);
std::string_view name_of(CheckName check);
std::string_view name_of(Verdict verdict);
std::string_view name_of(Severity severity);

}  // namespace watchdog
