#pragma once

#include <algorithm>
#include <array>

#include "engine/policy.h"

namespace watchdog::pods {

inline constexpr Key access_key = text_key(
    "Kubernetes", "Access", KeyKind::choice, "auto",
    "What to do with the API server. auto is write, or read in observe mode.", "auto write read off");
inline constexpr Key kubeconfig_key = text_key("Kubernetes", "Kubeconfig", KeyKind::path, "",
                                               "The credentials to use. Empty for the kubelet's own.");
inline constexpr Key node_name_key =
    text_key("Kubernetes", "NodeName", KeyKind::text, "",
             "This node's name. Empty to take it from the client certificate or the kubelet's flags.");
inline constexpr Key pause_annotation_key =
    text_key("Kubernetes", "PauseAnnotation", KeyKind::text, "runtime-watchdog/pause",
             "The node annotation that holds all repairs. Empty for none.");
inline constexpr Key event_budget_key{.section = "Kubernetes",
                                      .name = "EventBudget",
                                      .kind = KeyKind::budget,
                                      .number = 30,
                                      .window = 10min,
                                      .help = "How many events may be posted. Warnings may use half."};

inline constexpr Key condition_after_key =
    duration_key("Kubernetes", "ConditionAfterSec", 45s,
                 "How long a critical finding must last before it sets a node condition.", 0s);

struct ConditionKey {
  Condition condition;
  Key key;
};

constexpr ConditionKey condition_key(Condition condition, std::string_view name, std::string_view fallback) {
  return {condition, text_key("Kubernetes", name, KeyKind::text, fallback,
                              "The name of this node condition. Empty to drop it.")};
}

inline constexpr std::array condition_keys{
    condition_key(Condition::runtime, "RuntimeCondition", "ContainerRuntimeUnhealthy"),
    condition_key(Condition::kubelet, "KubeletCondition", "KubeletUnhealthy"),
    condition_key(Condition::pods, "PodsCondition", "PodsStuckTerminating"),
    condition_key(Condition::starts, "StartsCondition", "PodsCannotStart"),
    condition_key(Condition::reservation, "ReservationCondition", "ReservationPressure"),
};

// Put before the name of a condition that another program writes.
inline constexpr std::string_view fallback_prefix = "RuntimeWatchdog";

// The kubelet's own, which no policy may take over.
inline bool is_built_in(std::string_view type) {
  constexpr std::array types{"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"};
  return std::ranges::count(types, type) > 0;
}

inline constexpr Key stuck_after_key = duration_key("Rule PodStuckTerminating", "AfterSec", 30s,
                                                    "How far past its grace period a pod must be.", 1s);
inline constexpr Key unexplained_after_key =
    duration_key("Rule PodStuckTerminating", "UnexplainedAfterSec", 3min,
                 "How long the other checks get to find a cause before a stuck pod escalates.", 1s);
inline constexpr Key max_wait_key = duration_key(
    "Rule PodStuckTerminating", "MaxWaitSec", 1h,
    "How long a deleted pod may wait for what the kubelet has no timeout for, such as an image pull.", 1s);

enum class Access { off, read, write };

inline Access access_of(const Policy& policy) {
  const std::string access = policy.text(access_key);
  if (access == "off") return Access::off;
  return access == "read" || (access == "auto" && policy.observing()) ? Access::read : Access::write;
}

}  // namespace watchdog::pods
