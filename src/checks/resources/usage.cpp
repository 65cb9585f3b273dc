#include "checks/resources/usage.h"

#include <algorithm>
#include <set>

#include "base/path.h"
#include "checks/resources/keys.h"

namespace watchdog::resources {

std::vector<Daemon> running_daemons(const NodeView& node) {
  std::vector<Daemon> daemons;
  daemons.reserve(node.runtimes.size() + 1);
  for (const Runtime& runtime : node.runtimes)
    daemons.push_back({runtime.name, runtime.unit, runtime.process});
  if (node.kubelet) daemons.push_back({std::string(kubelet_name), node.kubelet->unit, node.kubelet->process});
  std::erase_if(daemons, [](const Daemon& daemon) { return daemon.process.pid == 0; });
  return daemons;
}

StorageRequest storage_request(const NodeView& node) {
  std::set<std::string> roots;
  for (const Runtime& runtime : node.runtimes) roots.insert(runtime.root_dir);
  if (node.kubelet) roots.insert(node.kubelet->settings.root_dir);
  roots.erase("");
  return {{roots.begin(), roots.end()}};
}

std::int64_t count_pods(const NodeView& node) {
  std::int64_t pods = 0;
  std::int64_t containers = 0;
  for (const Runtime& runtime : node.runtimes) {
    pods += std::ranges::count(runtime.inventory.sandboxes, true, &Sandbox::ready);
    containers +=
        std::ranges::count(runtime.inventory.containers, ContainerState::running, &Container::state);
  }
  return pods > 0 ? pods : containers;
}

Reservations reservations_in_policy(const Policy& policy) {
  const Amounts stated{.cpu = policy.number(keys::reserved_cpu),
                       .memory = policy.number(keys::reserved_memory),
                       .storage = policy.number(keys::reserved_storage)};
  return {.reserved = {.kube = stated}, .from_policy = true};
}

std::int64_t millicores(Duration before, Duration after, Duration elapsed) {
  if (elapsed <= 0s || after < before) return 0;
  return ((after - before) * 1000 + elapsed / 2) / elapsed;
}

Amounts use_of(const GroupUse& group, const Usage& earlier, const Usage& later) {
  Amounts use{.memory = group.counters.working_set, .pids = group.counters.pids};
  const auto before = std::ranges::find(earlier.groups, group.cgroup, &GroupUse::cgroup);
  if (before != earlier.groups.end()) {
    use.cpu = millicores(before->counters.cpu, group.counters.cpu, later.taken - earlier.taken);
  }
  return use;
}

Shares use_between(const Usage& earlier, const Usage& later) {
  Shares shares;
  for (const GroupUse& group : later.groups) {
    const auto inside = [&](bool kube) {
      return std::ranges::any_of(later.groups, [&](const GroupUse& outer) {
        return &outer != &group && outer.kube == kube && is_within(group.cgroup, outer.cgroup);
      });
    };
    if (inside(true) || (!group.kube && inside(false))) continue;
    const Amounts use = use_of(group, earlier, later);
    Amounts& share = group.kube ? shares.kube : shares.system;
    for (const Resource& resource : all_resources) {
      share.*resource.amount += use.*resource.amount;
      if (group.kube && inside(false)) shares.system.*resource.amount -= use.*resource.amount;
    }
  }
  // The cgroups are not read in one instant, so a difference can come out just below zero.
  for (const Figure& figure : all_figures()) figure(shares) = std::max<std::int64_t>(figure(shares), 0);
  return shares;
}

Shares contended_use(const Usage& earlier, Usage later) {
  for (GroupUse& group : later.groups) group.counters.working_set -= group.counters.page_cache;
  Shares shares = use_between(earlier, later);
  const std::int64_t idle = millicores(earlier.idle_cpu, later.idle_cpu, later.taken - earlier.taken);
  if (idle >= shares.kube.cpu + shares.system.cpu) shares.kube.cpu = shares.system.cpu = 0;
  return shares;
}

}  // namespace watchdog::resources
