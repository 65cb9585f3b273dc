#pragma once

#include <array>

#include "engine/policy.h"

namespace watchdog::resources::keys {

inline constexpr Key reserved_cpu =
    number_key("Check resources", "ReservedMillicores", KeyKind::count, 0,
               "The CPU set aside for the runtime and its shims, on a host with no kubelet to say so.");
inline constexpr Key reserved_memory =
    number_key("Check resources", "ReservedMemory", KeyKind::bytes, 0,
               "The memory set aside for the runtime and its shims, on a host with no kubelet to say so.");
inline constexpr Key reserved_storage =
    number_key("Check resources", "ReservedStorage", KeyKind::bytes, 0,
               "The disk space set aside for the runtime's own files, on a host with no kubelet to say so.");
inline constexpr Key survey_period =
    duration_key("Check resources", "SurveySec", 15min,
                 "How often inotify use is counted and the daemons' files are added up.", 1s);
inline constexpr Key history_step = duration_key("Check resources", "HistoryStepSec", 15min,
                                                 "How much time one entry of the usage history covers.", 1s);
inline constexpr Key hysteresis =
    number_key("Check resources", "HysteresisPercent", KeyKind::percent, 5,
               "How far use must fall below a threshold before its finding clears.");

inline constexpr Key exceeded_percent =
    number_key("Rule ReservationExceeded", "ThresholdPercent", KeyKind::percent, 95,
               "How much of a reservation may be used.", 1);
inline constexpr Key exceeded_for =
    duration_key("Rule ReservationExceeded", "ForSec", 15min, "How long use must stay over the threshold.");

inline constexpr Key starved_percent =
    number_key("Rule DaemonStarved", "ThresholdPercent", KeyKind::percent, 50,
               "How much of its time a daemon must spend waiting for CPU, memory or I/O.", 1);
inline constexpr Key ample_cpu =
    number_key("Rule DaemonStarved", "AmpleMillicores", KeyKind::count, 250,
               "A daemon that gets this much CPU is not starved of it, however long it also waits.", 1);
inline constexpr Key starved_clear =
    duration_key("Rule DaemonStarved", "ClearSec", 15s,
                 "How long a daemon must go without waiting before the finding and its hold end.");

constexpr Key warning_key(std::string_view section) {
  return number_key(section, "WarningPercent", KeyKind::percent, 90,
                    "How much may be in use before a warning.", 1);
}
inline constexpr Key disk_warning = warning_key("Rule DiskFull");
inline constexpr Key pids_warning = warning_key("Rule PidsLow");
inline constexpr Key fds_warning = warning_key("Rule FdsLow");
inline constexpr Key inotify_warning = warning_key("Rule InotifyLow");
inline constexpr Key disk_full_below =
    number_key("Rule DiskFull", "FullBelow", KeyKind::bytes, std::int64_t{16} * 1024 * 1024,
               "A disk is full when no more than this is free, and no more than 1% of it.");

inline constexpr std::array all{reserved_cpu,    reserved_memory, reserved_storage, survey_period,
                                history_step,    hysteresis,      exceeded_percent, exceeded_for,
                                starved_percent, ample_cpu,       starved_clear,    disk_warning,
                                disk_full_below, pids_warning,    fds_warning,      inotify_warning};

}  // namespace watchdog::resources::keys
