#include "outputs/metrics/exposition.h"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/text.h"

namespace watchdog::metrics {
namespace {

constexpr std::size_t longest_label = 128;

std::string escape(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace

Exposition& Exposition::family(std::string_view name, std::string_view type, std::string_view help) {
  family_ = cat("runtime_watchdog_", name);
  series_.clear();
  text_ += cat("# HELP ", family_, " ", escape(help, "\\"), "\n# TYPE ", family_, " ", type, "\n");
  return *this;
}

void Exposition::write_sample(double value, const Labels& labels, std::string_view suffix) {
  std::string series(suffix);
  char separator = '{';
  for (const auto& [name, text] : labels) {
    if (text.empty()) continue;
    series +=
        cat(std::exchange(separator, ','), name, "=\"", escape(shorten(text, longest_label), "\\\""), '"');
  }
  if (separator != '{') series += '}';
  if (series_.size() < max_series_in_family && series_.insert(series).second) {
    text_ += cat(family_, series, " ", format_sample(value), "\n");
  }
}

std::string format_sample(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  if (std::abs(value) < 1e15 && value == std::floor(value)) return cat(static_cast<std::int64_t>(value));
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr};
}

}  // namespace watchdog::metrics
