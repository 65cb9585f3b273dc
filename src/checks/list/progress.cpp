#include "checks/list/progress.h"

#include <algorithm>

#include "base/text.h"

namespace watchdog::list {
namespace {

constexpr Duration probe_timeout = 2s;
constexpr int min_samples = 3;
// A deadlocked daemon still serves its other calls and writes its log, which stays below these.
constexpr std::int64_t max_idle_millicores = 50;
constexpr std::int64_t max_idle_bytes_a_second = std::int64_t{64} << 10;

}  // namespace

void ProgressWatch::sample(Context& context, ProcessId process, Time since) {
  if (process.pid == 0 || probe_.running()) return;
  probe_.start(context, {process}, probe_timeout,
               [this, since](Context& later, const Result<Activity>& reply) {
                 if (!reply) return samples_.reset();
                 const Sample sample{later.now, *reply};
                 if (!samples_ || samples_->streak_began != since) samples_ = Samples{since, sample};
                 samples_->waiting += reply->blocked ? 1 : 0;
                 ++samples_->count;
                 samples_->last = sample;
               });
}

std::string ProgressWatch::describe_standstill(Time now, Time since, Duration length) const {
  if (!samples_ || samples_->streak_began != since || now - since < length) return "";
  const auto& [began, first, last, count, waiting] = *samples_;
  const Duration watched = last.time - first.time;
  if (count < min_samples || watched < std::max<Duration>(length / 2, 1s) || waiting * 3 >= count) return "";
  if (last.activity.queued - first.activity.queued > watched / 2) return "";
  const Duration cpu = last.activity.cpu - first.activity.cpu;
  const std::int64_t bytes = last.activity.disk_bytes - first.activity.disk_bytes;
  if (cpu * 1000 / watched > max_idle_millicores || bytes / (watched / 1s) > max_idle_bytes_a_second)
    return "";
  return cat("in ", watched, " it used ", cpu, " of CPU, moved ", format_bytes(bytes),
             " on disk, and waited for no disk, file lock or shim");
}

}  // namespace watchdog::list
