#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checks/exec/log_line.h"
#include "engine/inventory.h"
#include "engine/job.h"
#include "engine/process_id.h"

namespace watchdog::exec {

enum class Ending {
  passed,
  failed,       // A non-zero exit, or a command that could not be started.
  timed_out,    // The command missed its deadline.
  unreachable,  // The container's shim did not answer, so the command was not started.
  not_running,  // The container is gone, stopped or paused.
  withheld,     // What an earlier run left behind is still there.
};

struct RunResult {
  Ending ending = Ending::passed;
  Duration latency{};
  std::string detail;    // How it failed, in words that never quote the command.
  std::string output;    // The start of it, or the runtime's error. Either may repeat a token in the command.
  std::string overload;  // What a late run was waiting for, if that explains it.
  int killed = 0;        // Processes of ours that had to be ended.
  int zombies = 0;       // Those of them that the container's init has not reaped.
  std::string unsettled_exec;  // A Docker exec that may yet start.
  // Why something that we started may still be there, and which processes, where we can see them.
  std::string leak;
  std::vector<ProcessId> left_behind;

  bool is_late() const { return ending == Ending::timed_out || ending == Ending::unreachable; }
};

// Runs one command, and removes what it leaves in the container.
struct RunRequest {
  static constexpr std::string_view kind = "exec";
  static constexpr Lane lane = Lane::sockets;
  using Reply = RunResult;

  Endpoint endpoint;
  std::string container;
  std::vector<std::string> command;
  Duration timeout{};
  Duration shim_timeout{};
  std::vector<int> daemons;            // The pids of those that pass the command on.
  std::vector<ProcessId> left_behind;  // Nothing is run while any of these lives.
  std::string unsettled_exec;          // From the last result. It is ended before another is started.
};

// The longest that removing a command's processes may take.
inline constexpr Duration cleanup_allowance = 13s;

struct LoggedError {
  Duration age{};
  ExecError error;
};

struct JournalErrors {
  std::vector<LoggedError> errors;  // Newest first.
  std::uint64_t position = 0;
};

struct JournalRequest {
  static constexpr std::string_view kind = "exec-errors";
  static constexpr Lane lane = Lane::host;
  using Reply = JournalErrors;

  std::vector<std::string> units;
  std::uint64_t position = 0;  // From the last reply. Only what is newer is read.
  Duration window{};
};

inline constexpr std::size_t max_logged_errors = 1000;

// The processes of one name that execs have left in a container.
struct Leftovers {
  std::string command;  // Without its arguments, which may hold a password.
  int pid = 0;          // Of one of them.
  int processes = 0;
  int zombies = 0;  // Among those.
  int execs = 0;
  int added = 0;  // The execs among those that began after LeftoverRequest::since.
  Time oldest{};
  Time newest{};
  // The CPU time of the children that the shim has reaped, which grows with each exec. Unset without a shim.
  std::optional<Duration> runc_cpu;
};

struct LeftoverScan {
  std::size_t processes = 0;  // On the node.
  std::optional<Time> until;  // Younger processes are left out. Unset if processes were only counted.
  std::map<std::string, Leftovers> containers;  // The command that most execs have left, by id.
};

struct LeftoverRequest {
  static constexpr std::string_view kind = "exec-leftovers";
  static constexpr Lane lane = Lane::host;
  using Reply = LeftoverScan;

  std::size_t min_processes = 0;  // With fewer on the node, they are only counted.
  Time since{};
  std::set<std::string> timing_out;  // In these containers, an exec that still runs counts too.
};

}  // namespace watchdog::exec
