#include "checks/exec/canary.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "checks/exec/keys.h"
#include "checks/exec/reasons.h"

namespace watchdog::exec {
namespace {

// Any shorter, and a name such as "db" or "cafe" would sooner or later match some container's id.
constexpr std::size_t short_id_length = 12;
constexpr std::size_t min_typed_id_length = 4;

using Labels = std::map<std::string, std::string>;

template <class Matches>
bool unset_or_any(const std::vector<std::string>& patterns, Matches matches) {
  return patterns.empty() || std::any_of(patterns.begin(), patterns.end(), matches);
}

bool matches_pod(std::string_view pattern, std::string_view pod) {
  return !pod.empty() && matches_glob(pattern, contains(pattern, "/") ? pod : base_name(pod));
}

// A label is wanted as KEY or as KEY=PATTERN.
std::string key_of(const std::string& wanted) {
  return wanted.substr(0, wanted.find('='));
}

bool has_label(const Labels& labels, const std::string& wanted) {
  const auto found = labels.find(key_of(wanted));
  return found != labels.end() &&
         (!contains(wanted, "=") || matches_glob(text_after(wanted, "="), found->second));
}

bool matches(const Canary& canary, const Container& container, const Labels& pod_labels) {
  const auto by_name = [&](const std::string& pattern) {
    return matches_glob(pattern, container.name) ||
           (pattern.size() >= short_id_length && container.id.starts_with(pattern));
  };
  const auto by_pod = [&](const std::string& pattern) { return matches_pod(pattern, container.pod); };
  const auto by_namespace = [&](const std::string& pattern) {
    return matches_pod(pattern + "/*", container.pod);
  };
  const auto by_label = [&](const std::string& label) {
    return has_label(container.labels, label) || has_label(pod_labels, label);
  };
  return unset_or_any(canary.containers, by_name) && unset_or_any(canary.pods, by_pod) &&
         unset_or_any(canary.namespaces, by_namespace) &&
         std::all_of(canary.labels.begin(), canary.labels.end(), by_label);
}

// Docker lists a pod's pause container like any other, and there is nothing in it to run.
bool is_sandbox(const Container& container) {
  return container.name.starts_with("k8s_POD_") || (container.name == "POD" && !container.pod.empty());
}

// cri-dockerd lists Docker's containers a second time. Its copy is the one with the pod's labels.
template <class Wanted>
std::vector<Selected> running_where(const NodeView& node, Wanted wanted) {
  static const Labels none;
  std::vector<Selected> selected;
  std::set<std::string_view> seen;
  for (const bool docker : {false, true}) {
    for (const Runtime& runtime : node.runtimes) {
      if ((runtime.endpoint.kind == RuntimeKind::docker) != docker) continue;
      std::map<std::string_view, const Labels*> pod_labels;
      for (const Sandbox& sandbox : runtime.inventory.sandboxes) pod_labels[sandbox.id] = &sandbox.labels;
      for (const Container& container : runtime.inventory.containers) {
        if (container.state != ContainerState::running || is_sandbox(container)) continue;
        const auto pod = pod_labels.find(container.sandbox_id);
        if (wanted(container, pod == pod_labels.end() ? none : *pod->second) &&
            seen.insert(container.id).second) {
          selected.push_back({&runtime, &container});
        }
      }
    }
  }
  return selected;
}

// At a prompt, people also type a pod's name, or the first few digits of an id.
std::vector<Selected> select_as_typed(const std::string& typed, const NodeView& node) {
  std::vector<Selected> selected = running_where(
      node, [&](const Container& container, const Labels&) { return matches_pod(typed, container.pod); });
  if (!selected.empty() || typed.size() < min_typed_id_length) return selected;
  selected = running_where(
      node, [&](const Container& container, const Labels&) { return container.id.starts_with(typed); });
  if (selected.size() > 1) selected.clear();
  return selected;
}

}  // namespace

std::vector<Canary> read_canaries(const Context& context) {
  const Policy& policy = context.policy;
  const CheckPolicy shared = policy.check(checks::exec);
  std::vector<Canary> canaries;
  for (const std::string& name : policy.instances("Exec")) {
    const auto own_or = [&](const Key& key, std::int64_t fallback) {
      return policy.number(key, name) > 0 ? policy.number(key, name) : fallback;
    };
    const Duration timeout(std::min(own_or(keys::timeout, shared.timeout.count()), keys::timeout.max));
    canaries.push_back({
        .name = name,
        .containers = policy.words(keys::container, name),
        .pods = policy.words(keys::pod, name),
        .namespaces = policy.words(keys::pod_namespace, name),
        .labels = policy.words(keys::label, name),
        .command = policy.words(keys::command, name),
        .period = Duration(own_or(keys::period, shared.period.count())),
        .timeout = context.timeout(timeout),
        .failure_threshold = context.threshold(own_or(keys::failure_threshold, shared.failure_threshold)),
        .from_command_line = policy.get(keys::command, name).origin == "--exec",
    });
  }
  return canaries;
}

std::vector<std::string> label_keys_of(const Policy& policy) {
  std::vector<std::string> found;
  for (const std::string& name : policy.instances("Exec")) {
    for (const std::string& label : policy.words(keys::label, name)) found.push_back(key_of(label));
  }
  return found;
}

std::vector<Selected> select_containers(const Canary& canary, const NodeView& node) {
  std::vector<Selected> selected = running_where(node, [&](const Container& container, const Labels& labels) {
    return matches(canary, container, labels);
  });
  if (selected.empty() && canary.from_command_line && canary.containers.size() == 1) {
    return select_as_typed(canary.containers[0], node);
  }
  return selected;
}

}  // namespace watchdog::exec
