#pragma once

#include "checks/resources/amounts.h"

namespace watchdog::resources {

struct Formula {
  std::string_view provider;
  Amounts kube;
};

// What EKS, GKE and AKS would set as kubeReserved on a node of this size, in that order.
std::vector<Formula> provider_formulas(const Amounts& capacity, std::int64_t max_pods);

}  // namespace watchdog::resources
