#pragma once

#include <map>
#include <string>
#include <vector>

#include "checks/mounts/jobs.h"
#include "checks/mounts/watch.h"

namespace watchdog::mounts {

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

  void note_survey(const Survey& survey);
  void advance(Context& context);
  const Watch& watch() const { return watch_; }

 private:
  std::vector<Finding> diagnose(const Context& context) const;

  Watch watch_;
  std::map<Device, FileSystem> file_systems_;
  bool has_new_ = false;
};

}  // namespace watchdog::mounts
