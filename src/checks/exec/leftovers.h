#pragma once

#include <map>
#include <set>
#include <string>

#include "checks/exec/requests.h"
#include "engine/probe.h"

namespace watchdog::exec {

// ExecLeftovers: follows what other programs' execs leave in each container, and tells a pile that grows from
// a number that is steady.
class LeftoverWatch {
 public:
  // `timing_out` has the containers for which a daemon has lately logged an exec that timed out.
  void advance(Context& context, const std::set<std::string>& timing_out);
  void report(const Context& context, Report& report) const;
  bool settled() const { return scan_.finished(); }

 private:
  struct Pile {
    Leftovers found;
    Streak growth;
    bool timed_out = false;
    bool has_execs = false;  // Otherwise it is the workload that detaches these processes.
  };

  void record(const Context& context, const LeftoverScan& scan, const std::set<std::string>& timing_out);
  static bool is_piling_up(const Context& context, const Pile& pile);

  Probe<LeftoverRequest> scan_;
  Time scanned_at_{};
  std::size_t fewest_processes_ = 0;   // On the node, since the last full scan.
  std::map<std::string, Pile> piles_;  // By the id of the container or sandbox.
};

}  // namespace watchdog::exec
