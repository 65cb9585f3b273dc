#include "checks/resources/history.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "checks/resources/keys.h"
#include "checks/resources/usage.h"

namespace watchdog::resources {
namespace {

constexpr std::string_view header = "runtime-watchdog usage history 1";
constexpr std::string_view footer = "end";
constexpr std::int64_t largest_figure = std::int64_t{1} << 56;

std::optional<HistoryEntry> parse_entry(std::string_view line) {
  std::vector<std::int64_t> numbers;
  for (const std::string_view word : split(line)) {
    const auto number = parse_integer(word);
    if (!number || *number < 0 || *number > largest_figure) return std::nullopt;
    numbers.push_back(*number);
  }
  if (numbers.size() != 2 + 2 * all_figures().size()) return std::nullopt;
  HistoryEntry entry{.covers = Duration(numbers[0]), .pods = numbers[1]};
  if (entry.covers == 0s || entry.covers > history_length) return std::nullopt;
  std::size_t next = 2;
  for (const Figure& figure : all_figures()) {
    figure(entry.mean) = numbers[next++];
    figure(entry.peak) = numbers[next++];
  }
  return entry;
}

// Averages in one go: rounding after each sample would keep a small mean from ever moving.
HistoryEntry sum_up(const History& entries) {
  HistoryEntry sum{.covers = length_of(entries)};
  for (const Figure& figure : all_figures()) {
    double weighted = 0;
    for (const HistoryEntry& entry : entries) {
      weighted += static_cast<double>(figure(entry.mean)) * to_seconds(entry.covers);
      figure(sum.peak) = std::max(figure(sum.peak), figure(entry.peak));
      sum.pods = std::max(sum.pods, entry.pods);
    }
    figure(sum.mean) = sum.covers > 0s ? std::llround(weighted / to_seconds(sum.covers)) : 0;
  }
  sum.covers = std::min(sum.covers, history_length);
  return sum;
}

}  // namespace

Duration length_of(const History& history) {
  Duration length{};
  for (const HistoryEntry& entry : history) length += entry.covers;
  return length;
}

void append(History& history, const HistoryEntry& entry, Duration step) {
  if (!history.empty() && history.back().covers < step) {
    history.back() = sum_up({history.back(), entry});
  } else {
    history.push_back(entry);
  }
  Duration length = length_of(history);
  while (history.size() > max_history_entries || length - history.front().covers >= history_length) {
    length -= history.front().covers;
    history.erase(history.begin());
  }
}

std::string format_history(const History& history) {
  std::string text = cat(header, "\n");
  for (const HistoryEntry& entry : history) {
    text += cat(entry.covers.count(), " ", entry.pods);
    for (const Figure& figure : all_figures()) text += cat(" ", figure(entry.mean), " ", figure(entry.peak));
    text += '\n';
  }
  return cat(text, footer, "\n");
}

Result<History> parse_history(std::string_view text) {
  const auto lines = split(text, "\r\n");
  if (lines.empty() || lines.front() != header)
    return invalid(cat("line 1: it does not start with \"", header, "\""));
  if (lines.back() != footer) return invalid(cat("line ", lines.size(), ": it is cut short"));
  History history;
  for (std::size_t i = 1; i + 1 < lines.size(); ++i) {
    const auto entry = parse_entry(lines[i]);
    if (!entry || i > max_history_entries) return invalid(cat("line ", i + 1, ": it is no entry"));
    history.push_back(*entry);
  }
  return history;
}

void HistoryRecorder::record(Context& context, const Shares& use, Duration covers) {
  unsaved_.push_back({covers, count_pods(context.node), use, use});
  since_attempt_ += covers;
  const Duration step = context.policy.duration(keys::history_step);
  if (since_attempt_ < std::min(next_save_after_, step) && unsaved_.size() < max_history_entries) return;
  if (save_.running()) return;
  next_save_after_ = std::min(next_save_after_ * 2, step);
  since_attempt_ = {};
  const HistoryEntry entry = sum_up(std::exchange(unsaved_, {}));
  const auto on_reply = [this, entry, logged = save_.error().has_value()](Context& later,
                                                                          const Result<std::string>& damage) {
    if (!damage) {
      unsaved_.push_back(entry);
      if (!logged) later.log(LogLevel::warning, "cannot save the usage history: " + damage.error().message);
    } else if (!damage->empty()) {
      later.log(LogLevel::warning, "the usage history starts anew: " + *damage);
    }
  };
  save_.start(context, {entry, step}, 30s, on_reply);
}

}  // namespace watchdog::resources
