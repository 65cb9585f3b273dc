#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "checks/mounts/keys.h"
#include "checks/mounts/reasons.h"
#include "engine/keys.h"
#include "engine/probe.h"

namespace watchdog::mounts {

// A probe and the findings of its latest reply. Mounts come and go all the time, so a finding is reported
// only once several replies in a row have shown it.
template <class Request>
class Watch {
 public:
  Probe<Request> probe{"node"};

  // Sooner than the period while there is something to confirm or to prove.
  bool due(Context& context, bool urgent) {
    idle_ = false;
    Duration period = context.settings(checks::mounts).period;
    if (!seen_.empty()) period = std::min(period, context.policy.duration(watchdog::keys::proof_wait) / 2);
    if (urgent || probe.error() || has_unconfirmed(context)) {
      period = std::min(period, context.policy.duration(keys::recheck));
    }
    return probe.due(context, period);
  }

  // `undecided`: one of the findings is a warning only until its wait has run out.
  void update(std::vector<Finding> findings, const Context& context, bool undecided = false) {
    std::map<std::string, Entry> before = std::exchange(seen_, {});
    for (Finding& finding : findings) {
      Streak streak = before[finding.subject].streak;
      streak.add(context.now);
      finding.since = streak.since;
      const std::string subject = finding.subject;
      seen_.emplace(subject, Entry{std::move(finding), streak});
    }
    informed_ = informed_ || (!undecided && !has_unconfirmed(context));
  }

  // In place of a probe, when there is nothing to ask about.
  void skip() {
    seen_.clear();
    informed_ = idle_ = true;
  }

  // False until the first suspicions are settled either way, lest a restart of ours end an open incident.
  bool informed() const { return informed_; }

  void report(const Context& context, CheckStatus& status, std::vector<Finding>& findings) const {
    const int threshold = context.settings(checks::mounts).failure_threshold;
    for (const auto& [subject, entry] : seen_) {
      if (entry.streak.count >= threshold) findings.push_back(entry.finding);
    }
    const bool failed = probe.error() && !idle_;
    if (failed || !informed_) status.verdict = Verdict::unknown;
    if (failed) status.detail = probe.error()->message;
  }

 private:
  struct Entry {
    Finding finding;
    Streak streak;
  };

  bool has_unconfirmed(const Context& context) const {
    return std::ranges::any_of(seen_, [&](const auto& item) {
      return item.second.streak.count < context.settings(checks::mounts).failure_threshold;
    });
  }

  std::map<std::string, Entry> seen_;  // By subject.
  bool informed_ = false;
  bool idle_ = false;
};

}  // namespace watchdog::mounts
