#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checks/tasks/processes.h"
#include "engine/inventory.h"
#include "engine/job.h"
#include "engine/process_id.h"

// The jobs that compare what a daemon lists with what it can say about each entry.
namespace watchdog::tasks {

struct Record {
  std::string id;
  bool sandbox = false;
  bool running = false;   // As listed.
  bool thorough = false;  // Also reach the daemon's database, and look for the process.
};

enum class RecordState {
  sound,
  no_status,   // And it is still listed afterwards.
  no_process,  // And it is still listed as running afterwards.
  exited,      // By its status, but it is still listed as running afterwards.
  silent,
  unasked,  // Silent ones used up the time.
  failed,   // Any other error, which says nothing either way.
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
  bool restart_on_success = false;
  bool restart_on_failure = false;
  bool auto_remove = false;
};

struct RecordLook {
  RecordState state = RecordState::unasked;
  int pid = 0;
  std::string detail;
  bool plain_status_works =
      false;  // For no_status: only the verbose status fails, which no kubelet asks for.
  TaskState task = TaskState::unknown;  // For no_process.
  std::optional<TaskExit> exit;         // Of a stopped task.
  ExitPolicy on_exit;
  std::string waits_for;  // What keeps the daemon waiting, if that can be seen.
  ProcessId containerd;   // The one that has the stopped task.
};

// The looks are in the same order as the records.
struct StatusProbe {
  static constexpr std::string_view kind = "statuses";
  static constexpr Lane lane = Lane::sockets;
  using Reply = std::vector<RecordLook>;

  Endpoint endpoint;
  ProcessId daemon;
  std::string root_dir;
  TaskService tasks;
  std::vector<Record> records;
  Duration patience{};  // For each call.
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

// What containerd and Docker themselves report for a task whose exit code is lost.
inline constexpr std::uint32_t unknown_exit_code = 255;

}  // namespace watchdog::tasks
