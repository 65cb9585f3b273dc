#include "engine/check.h"

namespace watchdog {

CheckPolicy Context::settings(const CheckInfo& check) const {
  CheckPolicy result = policy.check(check);
  if (once) {
    result.timeout = std::min<Duration>(result.timeout, 5s);
    result.failure_threshold = 1;
  }
  return result;
}

void Context::keep_pace(Duration period) {
  wake_at(now + std::max(period / 10, alert_tick));
}

bool Cadence::begin(Context& context, Duration period) {
  if (running_ || (context.once && started_)) return false;
  if (started_ && context.now < *started_ + period) {
    const bool can_share_a_step = context.calm && period > calm_tick && period % calm_tick == 0s;
    if (!can_share_a_step) context.wake_at(*started_ + period);
    return false;
  }
  started_ = context.now;
  running_ = true;
  return true;
}

}  // namespace watchdog
