#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "checks/mounts/jobs.h"
#include "checks/mounts/watch.h"

// The parts of the mounts check, one for each kind of finding.
namespace watchdog::mounts {

// MountBusy: who keeps the kubelet or the runtime from unmounting what a deleted pod has left.
class BusyMounts {
 public:
  Watch<HolderSearch> watch;

  // `mounted_pods` reveals the pods that the API server does not know, or cannot tell of.
  void note_mounted_pods(const Context& context, const std::set<std::string>& mounted_pods);
  void advance(Context& context);
  // Whether a pod has recently become overdue for removal, at least `min_age` ago.
  bool has_fresh_suspect(const Context& context, Duration min_age) const;

 private:
  struct Progress {
    Time first_seen;
    Time last_active;
    std::size_t activity = 0;
    bool overdue = false;  // It stays set, so that a holder that works in bursts is one incident.
  };

  void update_suspects(const Context& context);
  bool may_be_new(const std::string& uid, const Context& context) const;
  void diagnose(const std::vector<BusyMount>& mounts, const Context& context);

  std::set<std::string> orphans_;
  std::map<std::string, Time> suspects_;  // Pods whose mounts should be gone, and since when.
  Time updated_at_;
  Time skip_mappings_until_;
  std::map<int, Progress> progress_;  // By mount id.
};

// MountHung: network and FUSE file systems that do not answer. Each is asked once, wherever it is mounted.
class HungMounts {
 public:
  struct FileSystem {
    std::vector<KnownMount> mounts;
    Occupant foreign;  // Set if only that process's namespace has it.
    ProbeResult result;
    Time probed;
    std::optional<Time> failing_since;
  };

  Watch<MountProbe> watch;

  void note_survey(const Survey& survey);
  void advance(Context& context);

 private:
  void record(const MountProbe::Reply& results, const Context& context);

  std::map<Device, FileSystem> file_systems_;
  bool has_new_ = false;
};

// MountLeaked for the copies that other namespaces have kept, and HostRootMount for containers that will.
std::vector<Finding> diagnose_leaks(const Survey& survey, const NodeView& node, Time now);

TableLimits table_limits(const Policy& policy);

// MountTableGrowing: a table that is too long, stacks mounts on one path, or keeps gaining mounts.
class TableGrowth {
 public:
  std::vector<Finding> diagnose(const Survey& survey, const Context& context);

 private:
  std::deque<std::pair<Time, std::size_t>> lows_;  // Rising, so the first is the lowest within the window.
};

}  // namespace watchdog::mounts
