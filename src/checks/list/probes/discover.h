#pragma once

#include <mutex>

#include "checks/list/requests.h"
#include "host/deadline.h"

namespace watchdog {

// Finds the runtimes and the kubelet among the host's processes and systemd's units. Between full scans
// it reads only the processes that are new.
class Discoverer {
 public:
  Result<Discovered> discover(const DiscoverRequest& request, Deadline deadline);

 private:
  void scan_processes();
  void consider(int pid);

  std::mutex mutex_;
  std::map<int, int> scan_counts_;  // How often each pid has been read.
  std::vector<int> starting_;       // Daemons that have no socket yet, and so are read again.
  std::vector<Runtime> daemons_;
  std::optional<Kubelet> kubelet_;
};

}  // namespace watchdog
