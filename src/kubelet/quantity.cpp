#include "kubelet/quantity.h"

#include <algorithm>
#include <array>
#include <bitset>

#include "base/text.h"

namespace watchdog {
namespace {

constexpr std::size_t longest_quantity = 64;
constexpr std::int64_t largest_exponent = 64;
constexpr std::size_t max_cpus = 8192;

struct Unit {
  std::string_view suffix;
  int power_of_ten = 0;
  int power_of_two = 0;
};

constexpr std::array units{Unit{"n", -9},     Unit{"u", -6},     Unit{"m", -3},     Unit{"", 0},
                           Unit{"k", 3},      Unit{"M", 6},      Unit{"G", 9},      Unit{"T", 12},
                           Unit{"P", 15},     Unit{"E", 18},     Unit{"Ki", 0, 10}, Unit{"Mi", 0, 20},
                           Unit{"Gi", 0, 30}, Unit{"Ti", 0, 40}, Unit{"Pi", 0, 50}, Unit{"Ei", 0, 60}};

std::optional<Unit> find_unit(std::string_view suffix) {
  if (const auto* found = std::ranges::find(units, suffix, &Unit::suffix); found != units.end())
    return *found;
  if (!suffix.starts_with('e') && !suffix.starts_with('E')) return std::nullopt;
  const auto exponent = parse_integer(suffix.substr(suffix.size() > 1 && suffix[1] == '+' ? 2 : 1));
  if (!exponent) return std::nullopt;
  return Unit{suffix, static_cast<int>(std::clamp(*exponent, -largest_exponent, largest_exponent))};
}

std::string explain_unit(std::string_view number, std::string_view suffix) {
  if (suffix.starts_with(',')) return "a fraction is written with a point, and thousands with no separator";
  if (find_unit(trim(suffix))) return cat("it has a space; write ", number, trim(suffix));
  const std::string cause = cat("\"", trim(suffix), "\" is no unit; ");
  const std::size_t prefix = std::string_view("kmgt").find(lower_case(trim(suffix)).front());
  if (prefix == std::string_view::npos) return cause + "the units are m, k, M, G, T, Ki, Mi, Gi and Ti";
  return cat(cause, "write ", number, "kMGT"[prefix], " or ", number, "KMGT"[prefix], "i");
}

void double_digits(std::string& digits) {
  int carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    carry += (*digit - '0') * 2;
    *digit = static_cast<char>('0' + carry % 10);
    carry /= 10;
  }
  if (carry != 0) digits.insert(0, "1");
}

}  // namespace

Result<std::int64_t> parse_quantity(std::string_view text, int decimals) {
  const auto refuse = [text](std::string_view cause) {
    return invalid(cat("\"", shorten(text, longest_quantity), "\": ", cause));
  };
  if (text.size() > longest_quantity) return refuse("it is too long");
  const std::string_view rest = text.substr(text.starts_with('+') || text.starts_with('-') ? 1 : 0);
  const std::string_view number = rest.substr(0, rest.find_first_not_of("0123456789."));
  std::string digits(number);
  if (std::erase(digits, '.') > 1 || digits.empty()) return refuse("it does not start with a number");
  const std::optional<Unit> unit = find_unit(rest.substr(number.size()));
  if (!unit) return refuse(explain_unit(number, rest.substr(number.size())));
  if (text.starts_with('-') && digits.find_first_not_of('0') != std::string::npos)
    return refuse("it is negative");

  // Decimal arithmetic, because 1.1G is no whole number in floating point and would be rounded up.
  const std::size_t point = number.find('.');
  const int fraction_digits =
      point == std::string_view::npos ? 0 : static_cast<int>(number.size() - point - 1);
  for (int i = 0; i < unit->power_of_two; ++i) double_digits(digits);
  bool round_up = false;
  int shift = unit->power_of_ten + decimals - fraction_digits;
  for (; shift > 0; --shift) digits += '0';
  for (; shift < 0 && !digits.empty(); ++shift) {
    round_up |= digits.back() != '0';
    digits.pop_back();
  }
  const auto whole = parse_integer("0" + digits);
  if (!whole || *whole > std::int64_t{1} << 60) return refuse("it is too large");
  return *whole + (round_up ? 1 : 0);
}

Result<std::int64_t> count_cpus(std::string_view list) {
  std::bitset<max_cpus> cpus;
  for (const std::string_view range : split(list, ",")) {
    const std::size_t dash = range.find('-');
    const auto first = parse_integer(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_integer(range.substr(dash + 1));
    if (!first || !last || *last < *first || *last >= std::int64_t{max_cpus}) {
      return invalid(cat("\"", shorten(list, longest_quantity), "\": a list of CPUs looks like 0-1,4"));
    }
    for (std::int64_t cpu = *first; cpu <= *last; ++cpu) cpus.set(static_cast<std::size_t>(cpu));
  }
  return static_cast<std::int64_t>(cpus.count());
}

}  // namespace watchdog
