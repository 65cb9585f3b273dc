#pragma once

#include <string>
#include <vector>

#include "checks/resources/amounts.h"
#include "engine/probe.h"

namespace watchdog::resources {

struct HistoryEntry {
  Duration covers{};
  std::int64_t pods = 0;  // The most at any one time.
  Shares mean;
  Shares peak;
};

// Oldest first. An entry has a length and no date, so a jump of the wall clock cannot disturb it.
using History = std::vector<HistoryEntry>;

inline constexpr Duration history_length = 24h * 7;
inline constexpr std::size_t max_history_entries = 1024;

Duration length_of(const History& history);

// Extends the last entry while that is shorter than `step`, and drops what is older than a week.
void append(History& history, const HistoryEntry& entry, Duration step);

std::string format_history(const History& history);
Result<History> parse_history(std::string_view text);

struct ReadHistoryRequest {
  static constexpr std::string_view kind = "read-usage-history";
  static constexpr Lane lane = Lane::store;
  using Reply = History;
};

struct AppendHistoryRequest {
  static constexpr std::string_view kind = "append-usage-history";
  static constexpr Lane lane = Lane::store;
  using Reply = std::string;  // What was wrong with the old file, if it had to be set aside.

  HistoryEntry entry;
  Duration step{};
};

// Sums up samples, and hands them to the store: soon after a start, and then ever more seldom.
class HistoryRecorder {
 public:
  void record(Context& context, const Shares& use, Duration covers);

 private:
  Probe<AppendHistoryRequest> save_;
  History unsaved_;
  Duration next_save_after_ = 30s;
  Duration since_attempt_{};
};

}  // namespace watchdog::resources
