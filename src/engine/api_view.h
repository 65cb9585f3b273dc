#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/time.h"
#include "engine/process_id.h"

// What is known from the Kubernetes API server.
namespace watchdog {

struct ApiTarget {
  std::string kubeconfig;      // Empty to look in the usual places.
  std::string node_name;       // Empty for the host name.
  bool name_is_fixed = false;  // Otherwise the name in a node's client certificate wins.
  ProcessId kubelet;           // Whose environment a credential plugin gets; pid 0 for our own.
};

struct NodeCondition {
  // Starts each message that we write, so that a condition is known as ours whatever its name.
  static constexpr std::string_view signature = "runtime-watchdog: ";

  std::string type;
  std::string status;
  std::string reason;
  std::string message;
  WallTime since;

  bool is_ours() const { return message.starts_with(signature); }
};

struct Pause {
  std::string value;  // Of the annotation.
  std::optional<WallTime> until;
  std::optional<Duration> length;  // If the value is a time span, which runs from when we first saw it.

  bool operator==(const Pause&) const = default;
};

struct ApiNode {
  std::vector<NodeCondition> conditions;
  std::optional<Pause> pause;
  std::string version;  // Its resourceVersion.

  const NodeCondition* find(std::string_view type) const {
    const auto found = std::ranges::find(conditions, type, &NodeCondition::type);
    return found == conditions.end() ? nullptr : &*found;
  }
  // Whether another program writes this condition.
  bool is_taken(std::string_view type) const { return find(type) != nullptr && !find(type)->is_ours(); }
};

// ApiCache writes it, unless a field says otherwise.
struct ApiView {
  bool wanted = false;  // Set by each reader. Until then, the API server is not called.
  bool attempted = false;
  std::optional<ApiTarget> target;
  std::optional<ApiNode> node;  // Only while it is current.
  Time node_read_at{};
  // Our first sight of the pods, or the end of an outage. The checks move it on while the kubelet starts.
  Time catch_up_from{};
  std::vector<Time> not_ready;    // When the node went NotReady, within the window of NodeFlapping.
  std::string not_ready_message;  // What the Ready condition said the last time.

  // From the kubelet check: whether the kubelet renews its Lease. Unset while that cannot be read.
  std::optional<bool> lease_renewed;
  // From the pods check: the subjects of stuck pods that another node would not end either.
  std::set<std::string> external_faults;
  // From the condition reporter: why its last write failed.
  std::string write_problem;
};

}  // namespace watchdog
