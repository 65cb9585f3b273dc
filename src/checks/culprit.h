#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "engine/probe.h"

// Naming who is behind a fault. A culprit is only named: no repair is aimed at it.
namespace watchdog {

// A process or a file, and whose it is. Whatever is not known is empty.
struct Culprit {
  int pid = 0;
  std::string name;  // A command or a path.
  std::string unit;
  std::string container;
  std::string pod_uid;
};

// "pod default/web", "container db" or "firewall.service". Empty if it has no owner.
inline std::string owner_of(const Culprit& culprit, const NodeView& node) {
  const auto owns = [&culprit](const auto& listed) {
    return culprit.pod_uid.empty() ? listed.id == culprit.container : listed.pod_uid == culprit.pod_uid;
  };
  for (const Runtime& runtime : node.runtimes) {
    const auto& [containers, sandboxes] = runtime.inventory;
    if (const auto found = std::ranges::find_if(containers, owns); found != containers.end())
      return found->pod.empty() ? "container " + found->name : "pod " + found->pod;
    if (const auto found = std::ranges::find_if(sandboxes, owns); found != sandboxes.end())
      return "pod " + found->pod;
  }
  if (const auto pod = node.pods.find(culprit.pod_uid); pod != node.pods.end())
    return "pod " + pod->second.name;
  if (!culprit.pod_uid.empty()) return "pod " + culprit.pod_uid;
  return culprit.container.empty() ? culprit.unit : "container " + culprit.container.substr(0, 12);
}

// "pid 42 (sleep infinity) of firewall.service", or "/var/log/pods/.../0.log of pod default/web".
inline std::string describe(const Culprit& culprit, const NodeView& node) {
  const std::string owner = owner_of(culprit, node);
  return cat(culprit.pid == 0 ? culprit.name : cat("pid ", culprit.pid, " (", culprit.name, ")"),
             owner.empty() ? "" : " of ", owner);
}

struct HeldLock {
  std::string path;
  Culprit holder;          // Pid 0 if it was not found.
  bool inherited = false;  // The process that took the lock has gone.
  bool polled = false;     // The waiter is not blocked in the kernel. It only has the locked file open.
};

struct LockWait {
  Culprit waiter;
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
};

// Finds out whether stuck processes wait for a file lock. It asks nothing while there are none.
class LockWatch {
 public:
  explicit LockWatch(std::string target = "") : target_(std::move(target)) {}

  void advance(Context& context, const std::set<int>& stuck) {
    std::erase_if(examined_, [&stuck](int pid) { return !stuck.contains(pid); });
    if (stuck.empty()) return probe_.reset();
    if (!probe_) probe_.emplace(target_);
    if (probe_->running() || (examined_ == stuck && !probe_->due(context, 10s))) return;
    probe_->start(context, {{stuck.begin(), stuck.end()}}, 2s,
                  [this, stuck](Context&, const auto&) { examined_ = stuck; });
  }

  const LockWait* find(int pid) const {
    if (!probe_ || !examined_.contains(pid)) return nullptr;
    const auto& waits = probe_->reply();
    return waits && waits->contains(pid) ? &waits->at(pid) : nullptr;
  }
  bool running() const { return probe_ && probe_->running(); }
  // Whether the first answer about this process is still to come.
  bool is_pending(int pid) const { return running() && !examined_.contains(pid); }

 private:
  std::string target_;
  std::optional<Probe<LockProbe>> probe_;
  std::set<int> examined_;
};

}  // namespace watchdog
