#pragma once

#include <set>

#include "checks/exec/requests.h"
#include "host/process.h"

namespace watchdog::exec {

// Tells which processes have come into a container since it was made. A runtime starts each exec in a
// session of its own, so the session id is what makes a process ours; names and command lines are not read.
class Census {
 public:
  Census(std::string container, int init_pid);
  // Takes every process for a newcomer.
  explicit Census(std::string container) : container_(std::move(container)) {}

  // False in a VM, whose processes the host does not see.
  bool can_see() const { return init_.has_value(); }
  int shim_pid() const { return init_ ? init_->parent : 0; }

  std::vector<ProcessStat> newcomers() const;  // Living ones, youngest first.
  std::vector<ProcessStat> members_of(int session) const;

  void end_session(int session, Deadline deadline, RunResult& result) const;

  // Notes in `result` the newcomers that may be ours but cannot be shown to be: orphans outside
  // `other_sessions`, and with `leaders`, also processes that a runtime started.
  void note_strays(const std::set<int>& other_sessions, bool leaders, Deadline deadline,
                   RunResult& result) const;

 private:
  bool holds(int pid) const;
  bool is_adopted(const ProcessStat& process) const;

  std::string container_;
  std::optional<ProcessStat> init_;
  std::set<int> before_;
};

// Whether a process still has a pipe for its standard output or error.
bool writes_to_pipe(int pid);

}  // namespace watchdog::exec
