#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "checks/attribution.h"
#include "engine/probe.h"

// Stuck processes that wait for a file lock, and who holds it.
namespace watchdog {

struct HeldLock {
  std::string path;
  Attribution holder;      // Pid 0 if it was not found.
  bool inherited = false;  // The process that took the lock has gone.
  bool polled = false;     // The waiter is not blocked in the kernel. It only has the locked file open.
  bool guessed = false;    // It does not even have the file open, but is likely to try again.
};

struct LockWait {
  Attribution waiter;
  // What it waits for, then what the holder of that waits for, and so on. Never empty.
  std::vector<HeldLock> locks;
};

inline std::string describe(const LockWait& wait, const NodeView& node) {
  std::vector<std::string> steps;
  steps.reserve(wait.locks.size());
  for (const HeldLock& lock : wait.locks) {
    steps.push_back(cat(lock.polled ? "seems to wait" : "waits", " for the lock on ", lock.path, ", held by ",
                        lock.holder.pid == 0 ? "a process that was not found" : describe(lock.holder, node),
                        lock.inherited ? " (inherited from a process that has gone)" : ""));
  }
  return cat("pid ", wait.waiter.pid, " (", wait.waiter.name, ") ", join(steps, ", which "));
}

// Makes the lock the finding's cause. Holds a kill or a restart, since the next process would wait too.
inline void explain(Finding& finding, const LockWait& wait, const NodeView& node) {
  if (!finding.cause.empty()) finding.evidence.push_back(finding.cause);
  finding.cause = describe(wait, node);
  const HeldLock& last = wait.locks.back();
  finding.remedy = last.holder.pid == 0
                       ? cat("find who has locked ", last.path, ", perhaps on another host")
                       : cat("have ", describe(last.holder, node), " release the lock, or end that process");
  for (ProposedAction& proposal : finding.proposals) {
    if (proposal.action != Action::dump && proposal.hold.empty())
      proposal.hold = cat("the next process would also wait for the lock on ", wait.locks.front().path);
  }
}

struct LockProbe {
  static constexpr std::string_view kind = "lock-waits";
  static constexpr Lane lane = Lane::disks;
  using Reply = std::map<int, LockWait>;

  std::vector<int> pids;
  std::map<int, std::string> guesses;  // By pid: a lock that it may be waiting for between two tries.
};

// Finds out whether stuck processes wait for a file lock. It asks nothing while there are none.
class LockWatch {
 public:
  explicit LockWatch(const std::string& target = "") : probe_(target) {}

  // A process that opens the file anew for each try shows nothing in between. So the search also looks at the
  // lock that it last waited for, or else at the one in `guesses`.
  void advance(Context& context, const std::set<int>& stuck, std::map<int, std::string> guesses = {}) {
    std::erase_if(examined_, [&stuck](int pid) { return !stuck.contains(pid); });
    std::erase_if(waits_, [&stuck](const auto& entry) { return !stuck.contains(entry.first); });
    std::erase_if(released_at_,
                  [&](const auto& entry) { return context.now >= entry.second + time_to_finish; });
    if (stuck.empty() || probe_.running() || (examined_ == stuck && !probe_.due(context, 10s))) return;
    for (const auto& [pid, seen] : waits_) guesses[pid] = seen.wait.locks.front().path;
    probe_.start(context, {{stuck.begin(), stuck.end()}, std::move(guesses)}, 2s,
                 [this, stuck](Context& later, const Result<LockProbe::Reply>& found) {
                   examined_ = stuck;
                   if (found) record(later, *found);
                 });
  }

  const LockWait* find(int pid) const {
    const auto seen = waits_.find(pid);
    if (seen == waits_.end()) return nullptr;
    return seen->second.lasting || !seen->second.wait.locks.front().guessed ? &seen->second.wait : nullptr;
  }
  // Whether one known process keeps the lock, as opposed to many that each take it for a moment.
  bool is_lasting(int pid) const { return waits_.contains(pid) && waits_.at(pid).lasting; }
  bool running() const { return probe_.running(); }
  // Whether the first answer about this process is still to come.
  bool is_pending(int pid) const { return running() && !examined_.contains(pid); }

  // Its age is then the lock's doing, and it has had no time of its own yet.
  bool has_just_stopped_waiting(int pid) const { return released_at_.contains(pid); }

 private:
  static constexpr Duration time_to_finish = 30s;

  struct Seen {
    LockWait wait;
    Time since;  // When its present holder was first seen.
    bool lasting = false;
  };

  void record(const Context& context, const LockProbe::Reply& found) {
    for (const auto& [pid, seen] : waits_) {
      if (find(pid) != nullptr) released_at_[pid] = context.now;
    }
    const std::map<int, Seen> earlier = std::exchange(waits_, {});
    for (const auto& [pid, wait] : found) {
      const int holder = wait.locks.back().holder.pid;
      const bool same = earlier.contains(pid) && earlier.at(pid).wait.locks.back().holder.pid == holder;
      const Time since = same ? earlier.at(pid).since : context.now;
      waits_[pid] = {wait, since, holder != 0 && context.now - since >= context.confirmation(5s)};
      if (find(pid) != nullptr) released_at_.erase(pid);
    }
  }

  Probe<LockProbe> probe_;
  std::set<int> examined_;
  std::map<int, Seen> waits_;
  std::map<int, Time> released_at_;
};

}  // namespace watchdog
