#include "base/time.h"

#include <array>
#include <ctime>

#include "base/text.h"

namespace watchdog {
namespace {

std::string two_units(std::int64_t total, std::int64_t per_large, char large, char small) {
  const std::int64_t rest = total % per_large;
  return rest == 0 ? cat(total / per_large, large) : cat(total / per_large, large, rest, small);
}

std::string one_decimal(double value, std::string_view unit) {
  std::string text = format_decimal(value, 1);
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  return cat(text, unit);
}

}  // namespace

std::string format_duration(Duration duration) {
  if (duration >= forever) return "infinity";
  if (duration <= 0s) return "0s";
  if (duration < 10ms) return one_decimal(to_seconds(duration) * 1000, "ms");
  if (duration < 1s) return cat(duration / 1ms, "ms");
  if (duration < 10s) return one_decimal(to_seconds(duration), "s");
  if (duration < 1min) return cat(duration / 1s, "s");
  if (duration < 1h) return two_units(duration / 1s, 60, 'm', 's');
  if (duration < 48h) return two_units(duration / 1min, 60, 'h', 'm');
  return two_units(duration / 1h, 24, 'd', 'h');
}

std::string format_utc(WallTime time) {
  const std::time_t seconds = time.time_since_epoch() / 1s;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

}  // namespace watchdog
