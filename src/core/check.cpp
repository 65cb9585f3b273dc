#include "core/check.h"

namespace watchdog {

CheckPolicy Context::settings(CheckName check) const {
  CheckPolicy result = policy.check(check);
  if (once) {
    result.timeout = std::min<Duration>(result.timeout, 5s);
    result.failure_threshold = 1;
  }
  return result;
}

bool Cadence::begin(Context& context, Duration period) {
  if (running_ || (context.once && started_)) return false;
  if (started_ && context.now < *started_ + period) {
    context.wake_at(*started_ + period);
    return false;
  }
  started_ = context.now;
  running_ = true;
  return true;
}

}  // namespace watchdog
