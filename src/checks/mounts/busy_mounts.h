#pragma once

#include <map>
#include <set>
#include <string>

#include "checks/mounts/jobs.h"
#include "checks/mounts/watch.h"

namespace watchdog::mounts {

// MountBusy: who keeps the kubelet or the runtime from unmounting what a deleted pod has left.
class BusyMounts {
 public:
  // `mounted_pods` reveals the pods that the API server does not know, or cannot tell of.
  void note_mounted_pods(const Context& context, const std::set<std::string>& mounted_pods);
  void advance(Context& context);
  // Whether a pod has outstayed its end, not long ago.
  bool has_fresh_suspect(const Context& context) const;
  const Watch& watch() const { return watch_; }

 private:
  struct Progress {
    Time first_seen;
    Time last_active;
    std::size_t activity = 0;
    bool overdue = false;  // It stays set, so that a holder that works in bursts is one incident.
  };

  void update_suspects(const Context& context);
  bool may_be_new(const std::string& uid, const Context& context) const;
  void search(Context& context);
  void judge(const std::vector<BusyMount>& mounts, const Context& context);

  Watch watch_;
  std::set<std::string> orphans_;
  std::map<std::string, Time> suspects_;  // Pods whose mounts should be gone, and since when.
  std::optional<Time> suspects_updated_;
  Time skip_mappings_until_;
  std::map<int, Progress> progress_;  // By mount id.
};

}  // namespace watchdog::mounts
