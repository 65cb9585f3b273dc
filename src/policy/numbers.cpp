#include "policy/numbers.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "policy/time_span.h"

namespace watchdog {
namespace {

constexpr std::string_view size_prefixes = "KMGT";
constexpr double largest_size = 1e18;

bool is_one_of(std::string_view text, std::string_view words) {
  return std::ranges::count(split(words), lower_case(text)) > 0;
}

Result<std::int64_t> parse_flag(std::string_view text) {
  if (is_one_of(text, "yes y true t on 1")) return 1;
  if (is_one_of(text, "no n false f off 0")) return 0;
  return invalid("write yes or no");
}

Result<std::int64_t> parse_whole(std::string_view text, std::string_view advice) {
  if (const std::optional<std::int64_t> number = parse_integer(text)) return *number;
  return invalid(std::string(advice));
}

Result<std::int64_t> parse_size(std::string_view text) {
  double size = 0;
  const auto [rest, failure] =
      std::from_chars(text.data(), text.data() + text.size(), size, std::chars_format::fixed);
  std::string unit = lower_case(trim(text.substr(static_cast<std::size_t>(rest - text.data()))));
  if (const std::size_t power = lower_case(size_prefixes).find(unit[0]); power != std::string::npos) {
    size *= static_cast<double>(std::int64_t{1024} << (10 * power));
    unit.erase(0, unit[1] == 'i' ? 2 : 1);
  }
  if (failure != std::errc{} || !(unit.empty() || unit == "b") || !(size >= 0 && size <= largest_size)) {
    return invalid("not a size; write one such as 512K or 12M");
  }
  return static_cast<std::int64_t>(size);
}

std::string format_size(std::int64_t size) {
  std::size_t power = 0;
  for (; size != 0 && size % 1024 == 0 && power < size_prefixes.size(); ++power) size /= 1024;
  return power == 0 ? cat(size) : cat(size, size_prefixes[power - 1]);
}

// A probe that never runs or never ends would switch its check off without saying so.
Result<std::int64_t> parse_duration(const Key& key, std::string_view text) {
  const Result<Duration> span = parse_time_span(text);
  if (!span) return span.error();
  const bool paces_a_probe = key.name.ends_with("PeriodSec") || key.name.ends_with("TimeoutSec");
  if (paces_a_probe && (*span == 0s || *span == forever)) {
    return invalid(
        "a period or timeout cannot be 0 or infinity; write a span such as 5s, or turn the check off with "
        "Enabled=no");
  }
  if (*span == forever && (key.name == "TermGraceSec" || key.name == "ProofSec")) {
    return invalid("a repair cannot wait without end; write a span such as 30s");
  }
  return span->count();
}

Result<std::int64_t> parse_unlimited(const Key& key, std::string_view text) {
  switch (key.kind) {
    case KeyKind::flag:
      return parse_flag(text);
    case KeyKind::percent:
      if (text.ends_with('%')) text.remove_suffix(1);
      return parse_whole(trim(text), "write a whole percentage, such as 90%");
    case KeyKind::bytes:
      return parse_size(text);
    case KeyKind::duration:
      return parse_duration(key, text);
    default:
      return parse_whole(text, "write a whole number, such as 3");
  }
}

std::int64_t largest(const Key& key) {
  if (key.kind == KeyKind::percent && key.max == Key{}.max) return 100;
  if (key.kind == KeyKind::count) return std::min<std::int64_t>(key.max, std::numeric_limits<int>::max());
  return key.max;
}

}  // namespace

Result<std::int64_t> parse_number(const Key& key, std::string_view text) {
  if (text.empty())
    return invalid(cat("the value is missing; the default is ", format_number(key.kind, key.number)));
  const Result<std::int64_t> number = parse_unlimited(key, text);
  if (!number) return number.error();
  if (*number < key.min) return invalid(cat("it must be at least ", format_number(key.kind, key.min)));
  if (*number > largest(key))
    return invalid(cat("it must be at most ", format_number(key.kind, largest(key))));
  return *number;
}

std::string format_number(KeyKind kind, std::int64_t number) {
  switch (kind) {
    case KeyKind::flag:
      return number != 0 ? "yes" : "no";
    case KeyKind::percent:
      return cat(number, "%");
    case KeyKind::bytes:
      return format_size(number);
    case KeyKind::duration:
      return format_time_span(Duration(number));
    default:
      return cat(number);
  }
}

}  // namespace watchdog
