#include "engine/check.h"

namespace watchdog {
namespace {

// Probes that began a moment apart would otherwise each wake a calm node, in every tick and for good.
constexpr Duration early_start = 250ms;

}  // namespace

CheckPolicy Context::settings(const CheckInfo& check) const {
  CheckPolicy result = policy.check(check);
  result.timeout = timeout(result.timeout);
  result.failure_threshold = threshold(result.failure_threshold);
  return result;
}

bool Context::is_due(Time last, Duration every) {
  every = period(every);
  if (now >= last + every - (calm && every == calm_tick ? early_start : 0s)) return true;
  const bool can_share_a_step = calm && every > calm_tick && every % calm_tick == 0s;
  if (!can_share_a_step) wake_at(last + every);
  return false;
}

void Context::keep_pace(Duration period) {
  wake_at(now + std::max(period / 10, alert_tick));
}

}  // namespace watchdog
