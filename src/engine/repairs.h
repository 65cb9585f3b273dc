#pragma once

#include <string>
#include <vector>

#include "engine/finding.h"
#include "engine/node_view.h"
#include "engine/policy.h"
#include "engine/process_id.h"

// The repairs that more than one check proposes.
namespace watchdog {

// Where a Go program writes its goroutines on SIGUSR1. With `none` it gets no signal.
enum class GoroutineDump { none, containerd, docker, crio, own_log };

struct DumpRequest {
  static constexpr std::string_view kind = "dump";
  static constexpr Lane lane = Lane::host;
  using Reply = ActionReply;

  ProcessId process;
  GoroutineDump goroutines = GoroutineDump::none;
  std::string directory;  // Docker's exec root.
};

// Fails, and says why, for a process that is under a debugger or that outlives SIGKILL.
struct KillRequest {
  static constexpr std::string_view kind = "kill";
  static constexpr Lane lane = Lane::host;
  using Reply = ActionReply;

  ProcessId process;
};

struct ContainerdFolders {
  std::string root;
  std::string state;
};

// Does nothing if the unit has meanwhile been stopped, been given a job or got another main process. Once
// begun, it is finished by a transient service, whatever becomes of the watchdog.
struct RestartRequest {
  static constexpr std::string_view kind = "restart";
  static constexpr Lane lane = Lane::sockets;
  using Reply = ActionReply;

  std::string unit;
  ProcessId main;
  Duration term_grace{};
  std::vector<ProcessId> kill_first;  // Shims that would block the start.
  ContainerdFolders containerd;       // Empty for any other daemon.
  Duration stopped_grace{};  // In place of term_grace for a stopped process, which takes no TERM until it is
                             // resumed.
};

ProposedAction propose_dump(const DumpRequest& request);
// The same dump, with only the evidence that can be read from outside the process.
Job without_signal(Job dump);
ProposedAction propose_kill(ProcessId process);
ProposedAction propose_restart(const Policy& policy, const std::string& unit, ProcessId main,
                               std::vector<ProcessId> kill_first = {}, ContainerdFolders containerd = {});

// No repair of a daemon helps while it is short of something. Its shims, runc and plugins share its cgroup.
void hold_for_shortage(const NodeView& node, const std::string& daemon, ProposedAction& proposal);

}  // namespace watchdog
