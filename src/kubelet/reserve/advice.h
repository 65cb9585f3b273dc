#pragma once

#include "checks/resources/history.h"
#include "checks/resources/requests.h"

namespace watchdog::resources {

// What one daemon's cgroup uses at this moment.
struct DaemonSample {
  std::string name;  // Or several, if they share the cgroup.
  std::string cgroup;
  Amounts use;
  Duration cpu_time{};
  std::int64_t shim_count = 0;
  Amounts shims;  // A part of `use`.
};

// All that the advice is drawn from.
struct Measurements {
  Reservations reservations;
  Capacity capacity;
  History history;  // The service's.
  std::optional<HistoryEntry> now;
  std::vector<DaemonSample> daemons;
  std::vector<std::string> problems;  // What could not be read.
};

struct Formula {
  std::string_view provider;
  Amounts kube;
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

std::vector<DaemonSample> daemons_between(const Usage& earlier, const Usage& later);
Advice advise(const Measurements& node);

// What EKS, GKE and AKS would set as kubeReserved on a node of this size, in that order.
std::vector<Formula> provider_formulas(const Amounts& capacity, std::int64_t max_pods);

// What the kubelet would offer to pods.
Amounts allocatable(const Measurements& node, const Shares& reserved);

}  // namespace watchdog::resources
