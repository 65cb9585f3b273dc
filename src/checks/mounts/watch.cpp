#include "checks/mounts/watch.h"

#include "checks/mounts/keys.h"
#include "checks/mounts/reasons.h"
#include "engine/keys.h"

namespace watchdog::mounts {

Duration wait_time(const Context& context, const Key& key) {
  return context.once ? 0s : context.policy.duration(key);
}

bool Watch::begin(Context& context, bool urgent) {
  const CheckPolicy settings = context.settings(checks::mounts);
  Duration period = settings.period;
  if (!streaks.empty()) period = std::min(period, context.policy.duration(watchdog::keys::proof_wait) / 2);
  if (urgent || error || streaks.has_unconfirmed(settings.failure_threshold)) {
    period = std::min(period, context.policy.duration(keys::recheck));
  }
  return cadence.begin(context, period);
}

void Watch::saw(std::vector<Finding> findings, const Context& context, bool undecided) {
  cadence.finish();
  error.reset();
  streaks.update(std::move(findings), context.now);
  informed = informed ||
             (!undecided && !streaks.has_unconfirmed(context.settings(checks::mounts).failure_threshold));
}

void Watch::failed(const Error& why) {
  cadence.finish();
  error = why;
}

}  // namespace watchdog::mounts
