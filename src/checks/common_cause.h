#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "engine/finding.h"

// When many workloads fail in the same way at once, the fault is in something that they share. They are then
// reported as one finding, and are not repaired one by one.
namespace watchdog {

// Whether there are at least `min_victims`, and they are more than `percent` of `total`.
inline bool is_common_cause(std::size_t victims, std::int64_t min_victims, std::size_t total = 0,
                            std::int64_t percent = 0) {
  return std::cmp_greater_equal(victims, min_victims) &&
         victims * 100 > total * static_cast<std::size_t>(percent);
}

// Makes `summary` stand for the findings that its victims would have had: it quotes the first few, names
// their pods, and takes its start from the oldest, as well as its cause unless it has one.
inline void add_victims(Finding& summary, const std::vector<Finding>& victims) {
  constexpr std::size_t max_quoted = 10;
  const Finding* oldest = nullptr;
  for (const Finding& victim : victims) {
    if (summary.evidence.size() < max_quoted) summary.evidence.push_back(victim.message);
    if (!victim.pod_uid.empty()) summary.affected_pod_uids.push_back(victim.pod_uid);
    if (oldest == nullptr || victim.since < oldest->since) oldest = &victim;
  }
  if (oldest == nullptr) return;
  summary.since = oldest->since;
  summary.path = oldest->path;
  if (summary.cause.empty() && !oldest->cause.empty())
    summary.cause = cat("they have one common cause; for example, ", oldest->cause);
}

// Records the repair of single victims as held, and escalates without delay.
inline void escalate_instead_of(Action action, Finding& summary, const std::string& why) {
  std::erase_if(summary.proposals, [action](const ProposedAction& each) { return each.action == action; });
  summary.proposals.push_back({.action = action, .hold = why});
  summary.escalate_now = why;
}

}  // namespace watchdog
