#include "kubelet/reserve/formulas.h"

#include <algorithm>
#include <limits>

namespace watchdog::resources {
namespace {

struct Tier {
  std::int64_t up_to;
  std::int64_t per_ten_thousand;
};

constexpr std::int64_t no_end = std::numeric_limits<std::int64_t>::max();

std::int64_t tiered(std::int64_t total, std::initializer_list<Tier> tiers) {
  std::int64_t sum = 0;
  std::int64_t from = 0;
  for (const Tier& tier : tiers) {
    if (total > from) sum += (std::min(total, tier.up_to) - from) * tier.per_ten_thousand;
    from = tier.up_to;
  }
  return sum / 10'000;
}

}  // namespace

std::vector<Formula> provider_formulas(const Amounts& capacity, std::int64_t max_pods) {
  constexpr std::int64_t megabyte = 1'000'000;
  const std::int64_t eks_cpu = tiered(capacity.cpu, {{1000, 600}, {2000, 100}, {4000, 50}, {no_end, 25}});
  const std::int64_t gke_memory =
      capacity.memory < gib
          ? 255 * mib
          : tiered(capacity.memory,
                   {{4 * gib, 2500}, {8 * gib, 2000}, {16 * gib, 1000}, {128 * gib, 600}, {no_end, 200}});
  // AKS publishes a table for 1 to 64 cores, and these tiers pass through all its points.
  const std::int64_t aks_cpu = tiered(capacity.cpu, {{1000, 600}, {2000, 400}, {4000, 200}, {no_end, 100}});
  return {
      {"EKS", {.cpu = eks_cpu, .memory = (11 * max_pods + 255) * mib, .storage = gib}},
      {"GKE", {.cpu = eks_cpu, .memory = gke_memory}},
      {"AKS", {.cpu = aks_cpu, .memory = std::min((20 * max_pods + 50) * megabyte, capacity.memory / 4)}},
  };
}

}  // namespace watchdog::resources
