#include "policy/time_span.h"

#include <array>
#include <optional>

#include "base/text.h"

namespace watchdog {
namespace {

struct Unit {
  std::string_view names;  // The first is the one that we print.
  Duration length;
};

constexpr std::array<Unit, 9> units{{
    {"y year years", 31'557'600s},
    {"month months", 2'629'800s},
    {"w week weeks", 24h * 7},
    {"d day days", 24h},
    {"h hr hrs hour hours", 1h},
    {"min m mins minute minutes", 1min},
    {"s sec secs second seconds", 1s},
    {"ms msec", 1ms},
    {"us usec \u00b5s \u03bcs", 1us},
}};

constexpr Duration longest = units[0].length * 100;
constexpr std::string_view digits = "0123456789";

std::string_view take(std::string_view& text, std::size_t size) {
  const std::string_view taken = text.substr(0, size);
  text.remove_prefix(taken.size());
  return taken;
}

std::optional<Duration> length_of(std::string_view name) {
  if (name.empty()) return 1s;
  for (const Unit& unit : units) {
    for (const std::string_view spelling : split(unit.names)) {
      if (equal_ignoring_case(spelling, name)) return unit.length;
    }
  }
  return std::nullopt;
}

// Takes one number and its unit off the front.
Result<Duration> take_term(std::string_view& text) {
  const std::string_view whole = take(text, text.find_first_not_of(digits));
  std::string_view fraction;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    fraction = take(text, text.find_first_not_of(digits));
  }
  const bool two_points = text.starts_with('.');
  text = trim(text);
  const std::string_view name = take(text, text.find_first_of("0123456789. \t"));
  text = trim(text);

  if (name == "M") return invalid("M means months to systemd; write min for minutes");
  const std::optional<Duration> length = length_of(name);
  if (!length || two_points || (whole.empty() && fraction.empty())) {
    return invalid("not a time span; write one such as 500ms, 30s, 5min, 1h 30min or infinity");
  }
  const std::optional<std::int64_t> count = whole.empty() ? 0 : parse_integer(whole);
  if (!count || *count > longest / *length) return invalid("too long; write infinity for never");

  Duration span = *length * *count;
  Duration place = *length;
  for (const char digit : fraction) {
    place /= 10;
    span += place * (digit - '0');
  }
  return span;
}

}  // namespace

Result<Duration> parse_time_span(std::string_view text) {
  text = trim(text);
  if (equal_ignoring_case(text, "infinity")) return forever;
  if (text.starts_with('-')) return invalid("a time span cannot be negative; write infinity for never");
  Duration total{};
  do {
    const Result<Duration> term = take_term(text);
    if (!term) return term.error();
    total += *term;
    if (total > longest) return invalid("too long; write infinity for never");
  } while (!text.empty());
  return total;
}

std::string format_time_span(Duration span) {
  if (span >= forever) return "infinity";
  if (span == 24h) return "24h";
  std::vector<std::string> terms;
  for (const Unit& unit : units) {
    if (unit.length > 24h || span < unit.length) continue;
    terms.push_back(cat(span / unit.length, split(unit.names)[0]));
    span %= unit.length;
  }
  return terms.empty() ? "0" : join(terms, " ");
}

}  // namespace watchdog
