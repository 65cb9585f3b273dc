#include "kubelet/reserve/advice.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "checks/resources/usage.h"
#include "kubelet/reservations.h"

namespace watchdog::resources {
namespace {

constexpr std::int64_t headroom_percent = 25;
constexpr std::int64_t max_capacity_percent = 40;
constexpr Amounts steps{.cpu = 10, .memory = 16 * mib, .storage = 256 * mib, .pids = 100};
constexpr Amounts minimum{.cpu = 50, .memory = 128 * mib, .storage = gib};
constexpr Amounts unmeasured_system{.cpu = 100, .memory = 256 * mib, .storage = gib};
constexpr Duration min_history = 1h;
constexpr Duration enough_history = 24h;
// The cost of a pod is measured over a range of at least this many pods, and projected at most so many times
// as far.
constexpr std::int64_t min_pod_range = 10;
constexpr std::int64_t max_extrapolation = 10;
// Storage is counted without what belongs to pods, and the system's services do no work for them.
constexpr std::array grows_with_pods{&Amounts::cpu, &Amounts::memory, &Amounts::pids};

// The value that this share of the time stayed at or under.
std::int64_t percentile(const History& history, Shares HistoryEntry::*which, const Figure& figure,
                        int percent) {
  std::vector<std::pair<std::int64_t, Duration>> values;
  for (const HistoryEntry& entry : history) values.emplace_back(figure(entry.*which), entry.covers);
  std::ranges::sort(values);
  Duration left = length_of(history) * percent / 100;
  for (const auto& [value, covers] : values) {
    left -= covers;
    if (left <= 0s) return value;
  }
  return 0;
}

std::int64_t with_headroom(const History& history, const Figure& figure) {
  const auto amount = figure.resource.amount;
  // A burst of CPU is only slowed down by a small reservation, whereas memory must be there at the peak.
  const std::int64_t need =
      percentile(history, &HistoryEntry::peak, figure, amount == &Amounts::cpu ? 95 : 100);
  const std::int64_t step = steps.*amount;
  return std::max((need * (100 + headroom_percent) / 100 + step - 1) / step * step, minimum.*amount);
}

// The slope of a least-squares line through the daemons' peaks, by the number of pods, which must vary.
Amounts slope_by_pods(const History& history) {
  double mean_pods = 0;
  for (const HistoryEntry& entry : history)
    mean_pods += static_cast<double>(entry.pods) * to_seconds(entry.covers);
  mean_pods /= to_seconds(length_of(history));
  Amounts cost;
  for (const auto amount : grows_with_pods) {
    double covariance = 0;
    double variance = 0;
    for (const HistoryEntry& entry : history) {
      const double distance = static_cast<double>(entry.pods) - mean_pods;
      covariance += to_seconds(entry.covers) * distance * static_cast<double>(entry.peak.kube.*amount);
      variance += to_seconds(entry.covers) * distance * distance;
    }
    // Rounded up, but not for an error in the last digits.
    cost.*amount = std::llround(std::ceil(std::clamp(covariance / variance, 0.0, double{gib}) - 0.01));
  }
  return cost;
}

// What each further pod costs the daemons. If the history does not show it, and the node has never been
// nearly full, this adds the cause to `missing`.
std::optional<Amounts> measure_pod_cost(const History& history, std::int64_t max_pods,
                                        std::vector<std::string>& missing) {
  const std::int64_t fewest = history.empty() ? 0 : std::ranges::min(history, {}, &HistoryEntry::pods).pods;
  const std::int64_t most = history.empty() ? 0 : std::ranges::max(history, {}, &HistoryEntry::pods).pods;
  const std::int64_t needed =
      std::max(min_pod_range, (max_pods - fewest + max_extrapolation) / (max_extrapolation + 1));
  const bool wide_enough = most - fewest >= needed;
  // No pod is free. A line that does not rise was bent by other work, such as a new node's first pulls.
  if (const Amounts cost = wide_enough ? slope_by_pods(history) : Amounts{}; cost.memory > 0) return cost;

  // On a node that is nearly full, the headroom covers the remaining pods.
  const std::int64_t nearly_full = (max_pods * 100 + 99 + headroom_percent) / (100 + headroom_percent);
  if (most >= nearly_full) return std::nullopt;
  const std::string seen = cat("the node has run from ", fewest, " to ", most, " pods, ");
  missing.push_back(
      wide_enough ? cat(seen,
                        "but the daemons' memory did not grow with them, so the cost of a pod is unknown; "
                        "let the service run longer, with few pods and with many")
                  : cat(seen, "too narrow a range to project to ", max_pods, "; run ",
                        std::min(fewest + needed, nearly_full), " or more for a while"));
  return std::nullopt;
}

// Raises each entry's peaks to those of a node that runs maxPods.
void project_to_max_pods(History& history, const Amounts& per_pod, std::int64_t max_pods) {
  for (HistoryEntry& entry : history) {
    for (const auto amount : grows_with_pods)
      entry.peak.kube.*amount += per_pod.*amount * std::max<std::int64_t>(max_pods - entry.pods, 0);
  }
}

void fit_to_node(const Measurements& node, Advice& advice) {
  const Reservations& reservations = node.reservations;
  for (const Figure& figure : all_figures()) {
    const auto amount = figure.resource.amount;
    std::int64_t& value = figure(*advice.recommended);
    const bool not_ours_to_set = amount == &Amounts::cpu && !reservations.reserved_cpus.empty();
    if (not_ours_to_set || (amount == &Amounts::pids && figure(reservations.reserved) == 0)) value = 0;
    if (not_ours_to_set || amount == &Amounts::pids) value = std::max(value, figure(reservations.reserved));

    const std::int64_t most =
        node.capacity.total.*amount / 100 * max_capacity_percent / steps.*amount * steps.*amount;
    if (not_ours_to_set || node.capacity.total.*amount == 0 || value <= most) continue;
    advice.warnings.push_back(cat(figure.share.name, " would need ", format_amount(figure.resource, value),
                                  " of ", figure.resource.name, ", but gets no more than ",
                                  max_capacity_percent, "% of the node; this node is too small"));
    value = most;
  }
}

void add_warnings(const Measurements& node, Advice& advice) {
  const Reservations& reservations = node.reservations;
  std::vector<std::string>& warnings = advice.warnings;
  warnings.insert(warnings.begin(), reservations.notes.begin(), reservations.notes.end());
  warnings.insert(warnings.end(), node.problems.begin(), node.problems.end());
  if (!advice.recommended) return;
  if (advice.measured && length_of(node.history) < enough_history) {
    warnings.emplace_back(
        "less than a day of history misses peaks, so no configured value is lowered; let the service run "
        "through the busiest day, and ask again");
  }
  if (!reservations.reserved_cpus.empty()) {
    warnings.push_back(cat("reservedSystemCPUs (", reservations.reserved_cpus,
                           ") replaces any reservation of CPU, so CPU is left as it is"));
  }
  if (!reservations.overriding_flags.empty()) {
    warnings.push_back(
        cat("a flag overrides every file, so the drop-in works only once the kubelet is started without ",
            join(reservations.overriding_flags, " and ")));
  }
}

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

std::vector<DaemonSample> daemons_between(const Usage& earlier, const Usage& later) {
  std::vector<DaemonSample> daemons;
  for (const DaemonUse& daemon : later.daemons) {
    const auto group = std::ranges::find(later.groups, daemon.cgroup, &GroupUse::cgroup);
    const auto before = std::ranges::find(earlier.daemons, daemon.name, &DaemonUse::name);
    if (group == later.groups.end() || before == earlier.daemons.end()) continue;
    if (const auto same = std::ranges::find(daemons, daemon.cgroup, &DaemonSample::cgroup);
        same != daemons.end()) {
      same->name += "+" + daemon.name;
      continue;
    }
    const Amounts shims{.cpu = millicores(before->shims.cpu, daemon.shims.cpu, later.taken - earlier.taken),
                        .memory = daemon.shims.working_set,
                        .pids = daemon.shims.pids};
    daemons.push_back({daemon.name, daemon.cgroup, use_of(*group, earlier, later), group->counters.cpu,
                       daemon.shim_count, shims});
  }
  return daemons;
}

Advice advise(const Measurements& node) {
  Advice advice{.measured = !node.history.empty() || !node.daemons.empty(),
                .formulas = provider_formulas(node.capacity.total, node.reservations.max_pods)};
  History history = node.history;
  if (node.now) history.push_back(*node.now);
  for (const Figure& figure : all_figures()) {
    figure(advice.typical) = percentile(history, &HistoryEntry::mean, figure, 50);
    figure(advice.peak) = percentile(history, &HistoryEntry::peak, figure, 100);
  }
  const Duration length = length_of(node.history);
  if (advice.measured && length < min_history) {
    advice.missing.push_back(
        cat("the history covers ", length, ", and ", min_history, " is needed; let the service run"));
  }
  // The sample of this moment is left out, since one burst in it would be multiplied by maxPods.
  if (advice.measured && !node.reservations.from_policy)
    advice.per_pod = measure_pod_cost(node.history, node.reservations.max_pods, advice.missing);
  if (advice.per_pod) project_to_max_pods(history, *advice.per_pod, node.reservations.max_pods);
  if (advice.missing.empty()) {
    Shares values{.kube = advice.formulas.front().kube, .system = unmeasured_system};
    for (const Figure& figure : all_figures()) {
      if (advice.measured) figure(values) = with_headroom(history, figure);
      // A short history can show that a reservation is too small, but not that it is too large.
      if (length < enough_history)
        figure(values) = std::max(figure(values), figure(node.reservations.reserved));
    }
    advice.recommended = values;
    fit_to_node(node, advice);
  }
  add_warnings(node, advice);
  return advice;
}

Amounts allocatable(const Measurements& node, const Shares& reserved) {
  Amounts left = node.capacity.total;
  for (const auto& [signal, amount] :
       {std::pair{"memory.available", &Amounts::memory}, {"nodefs.available", &Amounts::storage}}) {
    const auto threshold = node.reservations.eviction_hard.find(signal);
    if (threshold == node.reservations.eviction_hard.end()) continue;
    left.*amount -= threshold_amount(threshold->second, left.*amount).value_or(0);
  }
  left.memory -= node.capacity.huge_pages;
  for (const Figure& figure : all_figures()) {
    std::int64_t& amount = left.*figure.resource.amount;
    amount = std::max<std::int64_t>(amount - figure(reserved), 0);
  }
  return left;
}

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
