#include "checks/pods/failed_stops.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace watchdog::pods {
namespace {

// The kubelet tries to stop a pod again after about 10 s, and to unmount a volume after at most 2m2s.
constexpr Duration max_stop_retry = 1min;
constexpr Duration max_unmount_retry = 150s;
constexpr Duration window = 2 * max_unmount_retry;

}  // namespace

void FailedStopWatch::advance(Context& context, bool overdue) {
  track_ending_pods(context);
  const NodeView& node = context.node;
  if (!node.kubelet || node.kubelet->unit.empty()) return failures_.clear();
  // On a node where no pod is ending, the journal is read only once.
  const bool failing = overdue || !failures_.empty();
  const bool suspect = !node.pods_current || log_.started_at() < ended_at_ + max_stop_retry;
  if (!(failing || suspect) || !log_.due(context, failing ? 15s : 1min)) return;

  const std::optional<Time> last_read = failures_.empty() ? log_.answered_at() : std::nullopt;
  const FailedStopsProbe request{node.kubelet->unit,
                                 std::max(last_read.value_or(Time{}), context.now - window)};
  log_.start(context, request, 5s, [this](Context& later, const Result<FailedStopsProbe::Reply>& found) {
    const std::map<std::string, FailedStop> earlier = std::exchange(failures_, found.value_or({}));
    std::erase_if(failures_, [&](const auto& entry) {
      return later.now - entry.second.last > (entry.second.unmount ? max_unmount_retry : max_stop_retry);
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
