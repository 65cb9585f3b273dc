#pragma once

#include <optional>
#include <set>

#include "checks/exec/requests.h"
#include "host/process.h"

namespace watchdog::exec {

// Which processes may be ours although they are not in the command's session.
struct StrayFilter {
  bool session_leaders = false;  // Also what a runtime has started, for a command whose pid we never got.
  std::string_view variable{};   // Set if the command had this in its environment.
};

// The processes that have appeared in a container since this object was made. A runtime starts each exec in a
// session of its own, so only the session id makes a process ours to kill, and never its name or arguments.
class ContainerProcesses {
 public:
  ContainerProcesses(std::string container, int init_pid);
  // Takes every process for a new one.
  explicit ContainerProcesses(std::string container) : container_(std::move(container)) {}

  // False in a VM, whose processes the host does not see.
  bool are_visible() const { return init_.has_value(); }
  int shim_pid() const { return init_ ? init_->parent : 0; }

  std::vector<ProcessStat> list_new() const;  // Living ones, youngest first.
  std::vector<ProcessStat> members_of(int session) const;

  void kill_session(int session, Deadline deadline, RunResult& result) const;
  // Records as a leak the new orphans that may be ours but cannot be shown to be. They are not killed.
  void record_strays(StrayFilter filter, Deadline deadline, RunResult& result) const;

 private:
  bool is_inside(int pid) const;
  bool is_adopted(const ProcessStat& process) const;

  std::string container_;
  std::optional<ProcessStat> init_;
  std::set<int> before_;
};

}  // namespace watchdog::exec
