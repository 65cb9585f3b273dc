#include "checks/pods/failed_stops.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "checks/pods/keys.h"
#include "checks/stop_errors.h"

namespace watchdog::pods {
namespace {

// The kubelet tries to stop a pod again after about 10 s.
constexpr Duration max_stop_retry = 1min;
// Its back-off for a volume, and its timeout for a call to the runtime, are each about 2 minutes.
constexpr Duration max_slow_retry = 3min;
constexpr Duration window = 2 * max_slow_retry;

}  // namespace

void FailedStopWatch::advance(Context& context, bool overdue) {
  track_ending_pods(context);
  const NodeView& node = context.node;
  if (!node.kubelet || node.kubelet->unit.empty()) return failures_.clear();
  // On a node where no pod is ending, the journal is read only once.
  const bool failing = overdue || !failures_.empty();
  const bool suspect = !node.pods_current || log_.started_at() < ended_at_ + max_stop_retry;
  if (!failing && !suspect) return;
  const Duration after = std::min<Duration>(context.policy.duration(stuck_after_key), 30s);
  if (!log_.due(context, failing ? after / 2 : 2 * after)) return;

  const std::optional<Time> last_read = failures_.empty() ? log_.answered_at() : std::nullopt;
  const FailedStopsProbe request{node.kubelet->unit,
                                 std::max(last_read.value_or(Time{}), context.now - window)};
  log_.start(context, request, 5s, [this](Context& later, const Result<FailedStopsProbe::Reply>& found) {
    const std::map<std::string, FailedStop> earlier = std::exchange(failures_, found.value_or(failures_));
    std::erase_if(failures_, [&](const auto& entry) {
      const bool slow = entry.second.unmount || says_timeout(entry.second.error);
      return later.now - entry.second.last > (slow ? max_slow_retry : max_stop_retry);
    });
    for (auto& [uid, failure] : failures_) {
      if (earlier.contains(uid)) failure.first = std::min(failure.first, earlier.at(uid).first);
    }
  });
}

void FailedStopWatch::track_ending_pods(const Context& context) {
  const Runtime* runtime = kubelet_runtime(context.node);
  if (runtime == nullptr || std::exchange(listed_at_, runtime->listed_at) == runtime->listed_at) return;
  std::size_t digest = 0;
  for (const Sandbox& sandbox : runtime->inventory.sandboxes) {
    if (!sandbox.ready || (sandbox.source == "api" && !context.node.pods.contains(sandbox.pod_uid)))
      digest += std::hash<std::string>{}(sandbox.id);
  }
  if (std::exchange(ending_digest_, digest) != digest) ended_at_ = context.now;
}

}  // namespace watchdog::pods
