#pragma once

#include <string>
#include <vector>

#include "checks/mounts/jobs.h"

namespace watchdog::mounts {

Occupant read_occupant(int pid);

// Which pods and containers have a process at this moment. It goes by cgroups, which a process in a pod
// cannot leave, and does not depend on the runtime being well.
class CgroupScan {
 public:
  static Result<CgroupScan> take();

  // Whether the container of a rootfs, or any container of a volume's pod, still has a process.
  bool uses(const Purpose& purpose, const std::vector<std::string>& pod_containers) const;

 private:
  bool has(const std::string& id) const;

  std::string cgroups_;
};

}  // namespace watchdog::mounts
