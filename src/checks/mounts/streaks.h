#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "engine/finding.h"

namespace watchdog::mounts {

// The findings of the latest probe, each with the number of probes in a row that have shown it. Mounts come
// and go all the time, so one probe proves little.
class Streaks {
 public:
  void update(std::vector<Finding> seen, Time now) {
    std::map<std::string, Entry> next;
    for (Finding& finding : seen) {
      const auto before = entries_.find(finding.subject);
      const bool known = before != entries_.end();
      finding.since = known ? before->second.finding.since : now;
      const std::string subject = finding.subject;
      next.emplace(subject, Entry{std::move(finding), known ? before->second.probes + 1 : 1});
    }
    entries_ = std::move(next);
  }

  void add_confirmed(int threshold, std::vector<Finding>& findings) const {
    for (const auto& [subject, entry] : entries_) {
      if (entry.probes >= threshold) findings.push_back(entry.finding);
    }
  }

  bool has_unconfirmed(int threshold) const {
    return std::ranges::any_of(entries_, [&](const auto& item) { return item.second.probes < threshold; });
  }
  bool empty() const { return entries_.empty(); }

 private:
  struct Entry {
    Finding finding;
    int probes = 0;
  };

  std::map<std::string, Entry> entries_;
};

}  // namespace watchdog::mounts
