#pragma once

#include "checks/resources/requests.h"
#include "engine/node_view.h"
#include "engine/policy.h"

namespace watchdog::resources {

inline constexpr std::string_view kubelet_name = "kubelet";

std::vector<Daemon> running_daemons(const NodeView& node);
StorageRequest storage_request(const NodeView& node);
std::int64_t count_pods(const NodeView& node);  // On a Docker host, containers.
Reservations reservations_in_policy(const Policy& policy);

// The CPU rate between two readings of a counter. One that went back, as after a restart, gives 0.
std::int64_t millicores(Duration before, Duration after, Duration elapsed);

Amounts use_of(const GroupUse& group, const Usage& earlier, const Usage& later);

// Counts every cgroup once, however they nest. Storage is left at 0.
Shares use_between(const Usage& earlier, const Usage& later);

inline Shares with_storage(Shares use, const Shares& storage) {
  use.kube.storage = storage.kube.storage;
  use.system.storage = storage.system.storage;
  return use;
}

// The use that competes with the pods: memory without the page cache, and CPU only while the node's idle
// time could not cover it.
Shares contended_use(const Usage& earlier, Usage later);

}  // namespace watchdog::resources
