#pragma once

#include <map>
#include <stop_token>
#include <thread>

#include "checks/exec/requests.h"
#include "host/process.h"

namespace watchdog::exec {

// Tells a command that is late because the node or its container is short of CPU from one that hangs. In the
// second half of the timeout it samples the command, or the daemons that are to start it: the first is
// runnable yet hardly runs, and the second sleeps or spins.
class CpuWait {
 public:
  // `request` must outlive it.
  explicit CpuWait(const RunRequest& request);

  // Ends the sampling.
  bool explains_delay();

 private:
  void sample_until_timeout(const std::stop_token& stop, const RunRequest& request);
  void sample(const std::vector<ProcessStat>& processes);

  Time start_;
  int samples_ = 0;
  int runnable_ = 0;
  Duration sampled_for_{};
  Duration cpu_used_{};
  std::map<int, Duration> last_cpu_;
  std::jthread sampler_;  // Last, since it uses the rest.
};

}  // namespace watchdog::exec
