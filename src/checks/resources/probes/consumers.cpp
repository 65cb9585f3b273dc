#include <algorithm>
#include <thread>

#include "base/text.h"
#include "checks/resources/probes/cgroups.h"
#include "checks/resources/probes/probes.h"

namespace watchdog::resources {
namespace {

constexpr Duration rate_window = 500ms;
constexpr std::size_t top_count = 3;

// Goes down to where a cgroup has a name that an operator knows: a pod, a container or a unit.
void collect_owners(const Cgroups& cgroups, const std::string& parent, std::vector<std::string>& owners) {
  for (const std::string& cgroup : cgroups.children(parent)) {
    const bool named = !pod_uid_of(cgroup).empty() || !container_id_of(cgroup).empty() ||
                       cgroup.ends_with(".service") || cgroup.ends_with(".scope");
    const std::size_t before = owners.size();
    if (!named) collect_owners(cgroups, cgroup, owners);
    if (owners.size() == before) owners.push_back(cgroup);
  }
}

std::int64_t read_counter(const Cgroups& cgroups, const std::string& cgroup, Bottleneck bottleneck) {
  if (bottleneck == Bottleneck::cpu) return cgroups.cpu_time(cgroup).value_or(0s).count();
  return (bottleneck == Bottleneck::memory ? cgroups.working_set(cgroup) : cgroups.io_bytes(cgroup))
      .value_or(0);
}

}  // namespace

Result<std::vector<Consumer>> find_consumers(const ConsumersRequest& request, Deadline deadline) {
  const Cgroups cgroups;
  std::vector<std::string> owners;
  collect_owners(cgroups, "", owners);

  const Time start = boot_time_now();
  std::vector<Consumer> consumers;
  consumers.reserve(owners.size());
  for (const std::string& cgroup : owners) {
    consumers.push_back({std::string(base_name(cgroup)), pod_uid_of(cgroup), container_id_of(cgroup),
                         read_counter(cgroups, cgroup, request.bottleneck)});
  }
  if (request.bottleneck != Bottleneck::memory) {
    std::this_thread::sleep_for(std::min(rate_window, deadline.left() / 2));
    const double seconds = to_seconds(boot_time_now() - start);
    for (std::size_t i = 0; i < owners.size(); ++i) {
      const auto growth =
          static_cast<double>(read_counter(cgroups, owners[i], request.bottleneck) - consumers[i].amount);
      consumers[i].amount =
          static_cast<std::int64_t>(growth / seconds / (request.bottleneck == Bottleneck::cpu ? 1000 : 1));
    }
  }
  std::erase_if(consumers, [](const Consumer& consumer) { return consumer.amount <= 0; });
  std::ranges::sort(consumers, std::greater{}, &Consumer::amount);
  consumers.resize(std::min(consumers.size(), top_count));
  return consumers;
}

}  // namespace watchdog::resources
