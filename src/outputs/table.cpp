#include "outputs/table.h"

#include <algorithm>

#include "base/text.h"

namespace watchdog {
namespace {

std::string_view colour_of(std::string_view word) {
  const auto is_one_of = [word](std::initializer_list<std::string_view> words) {
    return std::find(words.begin(), words.end(), word) != words.end();
  };
  if (is_one_of({"critical", "unhealthy", "escalated", "failed"})) return "\x1b[1;31m";
  if (is_one_of({"warning", "unknown", "held", "open", "paused"})) return "\x1b[33m";
  return is_one_of({"healthy", "recovered", "cleared", "done"}) ? "\x1b[32m" : "";
}

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(
      std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; }));
}

}  // namespace

void Table::add(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back();
  for (const std::string& cell : cells) row.push_back(printable(cell));
  while (!row.empty() && row.back().empty()) row.pop_back();
}

std::string Table::text() const {
  std::vector<std::size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column + 1 < row.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row[column]));
  }
  std::string out;
  for (const auto& row : rows_) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string_view colour = colour_ ? colour_of(row[column]) : "";
      out += cat(colour, row[column], colour.empty() ? "" : "\x1b[0m");
      if (column + 1 < row.size()) out.append(widths[column] - width_of(row[column]) + 2, ' ');
    }
    out += '\n';
  }
  return out;
}

}  // namespace watchdog
