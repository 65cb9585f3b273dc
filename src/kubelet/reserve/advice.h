#pragma once

#include "checks/resources/history.h"
#include "checks/resources/requests.h"
#include "kubelet/reserve/formulas.h"

namespace watchdog::resources {

// What one daemon's cgroup uses at this moment.
struct DaemonNow {
  std::string name;  // Or several, if they share the cgroup.
  std::string cgroup;
  Amounts use;
  Duration cpu_time{};
  std::int64_t shim_count = 0;
  Amounts shims;  // A part of `use`.
};

// All that the advice is drawn from.
struct Survey {
  Reservations reservations;
  Capacity capacity;
  History history;  // The service's.
  std::optional<HistoryEntry> now;
  std::vector<DaemonNow> daemons;
  std::vector<std::string> problems;  // What could not be read.
};

struct Advice {
  bool measured = false;  // Else there was nothing to measure, and it follows a formula.
  Shares typical;
  Shares peak;
  std::optional<Amounts> per_pod;     // What each further pod costs the daemons, if that could be measured.
  std::optional<Shares> recommended;  // Nothing while anything is missing.
  std::vector<std::string> missing;   // What the history lacks.
  std::vector<Formula> formulas;
  std::vector<std::string> warnings;
};

std::vector<DaemonNow> daemons_between(const Usage& earlier, const Usage& later);
Advice advise(const Survey& survey);

// What the kubelet would offer to pods.
Amounts allocatable(const Survey& survey, const Shares& reserved);

std::string format_drop_in(const Shares& reserved);
std::string format_flags(const Shares& reserved);

}  // namespace watchdog::resources
