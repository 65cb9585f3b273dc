#include <algorithm>
#include <cmath>

#include "kubelet/reserve/render.h"

namespace watchdog::resources {

std::string plot(const History& history, const Figure& figure, std::size_t width, bool unicode) {
  constexpr std::array<std::string_view, 8> blocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array<std::string_view, 8> ascii{"_", ".", "-", "=", "+", "*", "%", "#"};
  if (history.empty()) return "";

  const Duration length = length_of(history);
  const auto column_at = [&](Duration time) {
    return static_cast<std::size_t>(time * static_cast<std::int64_t>(width) / length);
  };
  std::vector<std::int64_t> columns(width);
  Duration start{};
  for (const HistoryEntry& entry : history) {
    for (std::size_t i = column_at(start); i <= column_at(start + entry.covers - 1us); ++i) {
      columns[i] = std::max(columns[i], figure(entry.peak));
    }
    start += entry.covers;
  }

  const auto highest = static_cast<double>(std::max<std::int64_t>(std::ranges::max(columns), 1));
  std::string bars;
  for (const std::int64_t value : columns) {
    const auto level =
        static_cast<std::size_t>(std::lround(static_cast<double>(value) / highest * (blocks.size() - 1)));
    bars += (unicode ? blocks : ascii).at(level);
  }
  return bars;
}

}  // namespace watchdog::resources
