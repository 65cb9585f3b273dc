#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/process_id.h"

// The jobs that look at a runtime's processes. None of them needs the daemon to answer.
namespace watchdog::tasks {

struct Culprit {
  ProcessId id;
  Duration age{};
  char state = '?';
  bool traced = false;
  bool kill_pending = false;  // It has been sent SIGKILL, and lives on.
  std::string description;    // With its state and kernel wait point.
};

// A container or sandbox that has a bundle.
struct Task {
  std::string id;
  bool alive = false;
  std::vector<std::string> freezers;  // The cgroup files that say whether it is frozen.
  int pid = 0;                        // Of its first process; 0 until that has been started.
};

struct Shim {
  ProcessId process;
  Duration age{};
  std::string id;  // Of the task that it was started for.
  std::string containerd_namespace;
  std::string daemon_socket;
  std::string bundle;
  std::string socket;  // Empty if it is not known, or speaks no ttrpc.
  int task_api = 2;
  bool sandboxed = false;  // Its containers run under something other than runc or crun.
  std::vector<Task> tasks;
};

// A call of runc or crun.
struct OciCall {
  Culprit process;
  int caller = 0;  // The pid of a shim, or of CRI-O, also where conmon stands between.
  std::string program;
  std::string verb;
  std::string container;
  bool may_last = false;  // Such as `run`, `checkpoint` or an attached `exec`.
  std::string hook;       // Describes the OCI hook that it waits for, if any.
  std::string bundle;     // The folder of its log, which under a shim is the bundle.

  bool starts() const { return verb == "create" || verb == "start"; }
};

struct CniCall {
  Culprit process;
  int caller = 0;
  bool orphan = false;  // The plugin has ended, but the daemon still waits for this child of it.
  std::string plugin;   // A path.
  std::string command;
  std::string sandbox;
  std::string pod;
  std::string pod_uid;
};

// Only processes of the host are in it, so nothing in a container can pass for one of these.
struct Census {
  std::vector<Shim> shims;
  std::vector<OciCall> oci_calls;  // Only those that should return at once.
  std::vector<CniCall> cni_calls;
};

struct CensusProbe {
  static constexpr std::string_view kind = "census";
  static constexpr Lane lane = Lane::host;
  using Reply = Census;

  std::vector<ProcessId> daemons;
  std::vector<std::string> state_dirs;
  int crio = 0;  // Its pid, if it is one of the daemons.
};

enum class ShimAnswer { answered, silent, unreachable, gone };

struct ShimLook {
  ShimAnswer answer = ShimAnswer::answered;
  std::string error;                // Why it is unreachable.
  bool empty = false;               // It has no task, and is not creating one.
  bool has_child = false;           // Only looked at if it is empty.
  std::vector<std::string> frozen;  // Tasks that it calls running, and whose cgroup is frozen.

  // The rest is only for a silent shim.
  std::vector<std::string> unanswered;
  Culprit process;
  std::optional<OciCall> oci_call;  // The oldest. A shim holds its locks while it waits for one.
  std::string mount_call;           // "a mount" or "an unmount", if it is blocked in one.
  bool starting_or_ending = false;  // An unanswered task has no process yet, or its process has been reaped.
  std::vector<std::string> exited;  // Tasks that have ended, unless SIGKILL is known to have ended them.
  std::string pod;                  // From the bundle, for when the daemon cannot be asked.
  std::string pod_uid;
  std::optional<std::vector<std::string>>
      manifests;  // "namespace/name" of each static pod, if all were read.
};

// Asks each shim for the state of its tasks, all side by side. The looks are in the same order.
struct ShimProbe {
  static constexpr std::string_view kind = "shims";
  static constexpr Lane lane = Lane::host;
  using Reply = std::vector<ShimLook>;

  std::vector<Shim> shims;
  Duration patience{};
  std::string static_pod_path;
};

// Also kills their children on the host, which would keep the caller's pipes open.
struct KillHelpersRequest {
  static constexpr std::string_view kind = "kill-helpers";
  static constexpr Lane lane = Lane::host;
  using Reply = ActionReply;

  std::vector<ProcessId> processes;
};

// Fails if the shim has meanwhile got a child.
struct KillLeakedShimRequest {
  static constexpr std::string_view kind = "kill-leaked-shim";
  static constexpr Lane lane = Lane::host;
  using Reply = ActionReply;

  ProcessId process;
};

}  // namespace watchdog::tasks
