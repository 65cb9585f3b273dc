#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/inventory.h"
#include "engine/job.h"
#include "engine/process_id.h"

// What the tasks check asks its workers to do. The process scan and the shim probes need no daemon to answer.
namespace watchdog::tasks {

struct ProcessInfo {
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
  ProcessInfo process;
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
  ProcessInfo process;
  int caller = 0;
  bool orphan = false;  // The plugin has ended, but the daemon still waits for this child of it.
  std::string plugin;   // A path.
  std::string command;
  std::string sandbox;
  std::string pod;
  std::string pod_uid;
};

// Only processes of the host are in it, so nothing in a container can pass for one of these.
struct ProcessScan {
  std::vector<Shim> shims;
  std::vector<OciCall> oci_calls;  // Only those that should return at once.
  std::vector<CniCall> cni_calls;
};

struct ProcessScanRequest {
  static constexpr std::string_view kind = "process-scan";
  static constexpr Lane lane = Lane::host;
  using Reply = ProcessScan;

  std::vector<ProcessId> daemons;
  std::vector<std::string> state_dirs;
  int crio = 0;  // Its pid, if it is one of the daemons.
};

enum class ShimAnswer { answered, silent, unreachable, gone };

struct ShimStatus {
  ShimAnswer answer = ShimAnswer::answered;
  std::string error;                // Why it is unreachable.
  bool empty = false;               // It has no task, and is not creating one.
  bool has_child = false;           // Only read if it is empty.
  std::vector<std::string> frozen;  // Tasks that it calls running, and whose cgroup is frozen.

  // The rest is only for a silent shim.
  std::vector<std::string> unanswered;
  ProcessInfo process;
  std::optional<OciCall> oci_call;  // The oldest. A shim holds its locks while it waits for one.
  std::string mount_call;           // "a mount" or "an unmount", if it is blocked in one.
  bool starting_or_ending = false;  // An unanswered task has no process yet, or its process has been reaped.
  std::vector<std::string> exited;  // Tasks that have ended, unless SIGKILL is known to have ended them.
  std::string pod;                  // From the bundle, for when the daemon cannot be asked.
  std::string pod_uid;
  // "namespace/name" of each static pod, if all manifests could be read.
  std::optional<std::vector<std::string>> manifests;
};

// Asks each shim for the state of its tasks, all side by side. The replies are in the same order.
struct ShimProbe {
  static constexpr std::string_view kind = "shims";
  static constexpr Lane lane = Lane::host;
  using Reply = std::vector<ShimStatus>;

  std::vector<Shim> shims;
  Duration timeout{};
  std::string static_pod_path;
};

// Also kills their children on the host, which would keep the caller's pipes open.
struct KillHelpersRequest {
  static constexpr std::string_view kind = "kill-helpers";
  static constexpr Lane lane = Lane::host;
  using Reply = ActionReply;

  std::vector<ProcessId> processes;
  bool only_if_childless = false;  // For a leaked shim, which may have got a container meanwhile.
};

// A container or sandbox that a daemon lists.
struct Record {
  std::string id;
  bool sandbox = false;
  bool running = false;          // As listed.
  bool thorough = false;         // Also reach the daemon's database, and look for the process.
  bool explain_removal = false;  // If Docker is removing it, read from its goroutines what that waits for.
};

enum class RecordState {
  ok,
  no_status,   // And it is still listed afterwards.
  no_process,  // And it is still listed as running afterwards.
  exited,      // By its status, but it is still listed as running afterwards.
  silent,
  removing,    // Docker is removing it.
  dead,        // Docker has failed to remove it.
  unkillable,  // It is ending, and a process of it is in state D.
  no_monitor,  // Its conmon is stopped, or does not collect its exit.
  unasked,     // Silent ones used up the time.
  failed,      // Any other error, which says nothing either way.
};

// The containerd that runs a runtime's tasks. The socket is empty if there is none that can be asked.
struct TaskService {
  std::string socket;
  std::string containerd_namespace;
};

enum class TaskState { unknown, running, stopped, absent };

struct TaskExit {
  int pid = 0;
  std::uint32_t code = 0;
  WallTime time;
};

// What Docker does with a container when it exits.
struct ExitPolicy {
  bool always_restarts = false;  // Whatever its exit code.
  bool auto_remove = false;
};

struct RecordStatus {
  RecordState state = RecordState::unasked;
  int pid = 0;
  std::string detail;
  // For no_status: only the verbose status fails, which no kubelet asks for.
  bool plain_status_works = false;
  TaskState task = TaskState::unknown;  // For no_process.
  std::optional<TaskExit> exit;         // Of a stopped task.
  ExitPolicy on_exit;
  std::string waits_for;  // What keeps the daemon waiting, if that can be seen.
  ProcessId containerd;   // The one that has the stopped task.
};

// The replies are in the same order as the records.
struct StatusProbe {
  static constexpr std::string_view kind = "statuses";
  static constexpr Lane lane = Lane::sockets;
  using Reply = std::vector<RecordStatus>;

  Endpoint endpoint;
  ProcessId daemon;
  std::string root_dir;
  TaskService tasks;
  std::vector<Record> records;
  Duration timeout{};  // For each call.
};

// Asks shims directly for the exits of their stopped tasks, by id.
struct ExitProbe {
  static constexpr std::string_view kind = "task-exits";
  static constexpr Lane lane = Lane::sockets;
  using Reply = std::map<std::string, TaskExit>;

  std::vector<Shim> shims;
};

// Removes a CRI record, if it still has no status.
struct RemoveRequest {
  static constexpr std::string_view kind = "remove";
  static constexpr Lane lane = Lane::sockets;
  using Reply = ActionReply;

  Endpoint endpoint;
  Record record;
};

// Has containerd publish a task's exit event again, if Docker still calls that process running.
struct ReplayExitRequest {
  static constexpr std::string_view kind = "replay-exit";
  static constexpr Lane lane = Lane::sockets;
  using Reply = ActionReply;

  Endpoint docker;
  TaskService tasks;
  std::string id;
  int pid = 0;
  std::optional<TaskExit> exit;  // As last seen, in case containerd has dropped the task.
};

}  // namespace watchdog::tasks
