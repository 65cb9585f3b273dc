// Reads how tasks ended, from containerd or from their shims, and tells Docker of an exit that it missed.
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <thread>

#include "base/text.h"
#include "checks/tasks/probes/record_store.h"
#include "checks/tasks/probes/ttrpc.h"
#include "clients/grpc_connection.h"
#include "containerd_tasks.pb.h"
#include "host/process.h"
#include "host/unix_socket.h"

namespace watchdog::tasks {
namespace {

std::optional<TaskExit> exit_in(const shim::StateResponse& state) {
  if (state.status() != shim::TASK_STOPPED) return std::nullopt;
  // Go's zero time, which a shim may send, is too far back for our clock.
  const std::chrono::seconds seconds{std::clamp<std::int64_t>(state.exited_at().seconds(), 0, UINT32_MAX)};
  const auto fraction =
      std::chrono::duration_cast<Duration>(std::chrono::nanoseconds{state.exited_at().nanos()});
  return TaskExit{static_cast<int>(state.pid()), state.exit_status(), WallTime{seconds + fraction}};
}

void read_task(const GrpcConnection& containerd, const TaskService& tasks, const std::string& id,
               RecordLook& look, Deadline deadline) {
  shim::IdRequest request;
  request.set_id(id);
  const auto reply = containerd.call<shim::GetTaskResponse>("/containerd.services.tasks.v1.Tasks/Get",
                                                            request, deadline, tasks.containerd_namespace);
  if (reply.failed_with(ErrorKind::not_found)) look.task = TaskState::absent;
  if (!reply || static_cast<int>(reply->process().pid()) != look.pid) return;
  look.exit = exit_in(reply->process());
  look.task = look.exit ? TaskState::stopped : TaskState::running;
}

ProcessId server_of(const std::string& path, Deadline deadline) {
  const Result<Fd> socket = connect_unix(path, deadline);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!socket || getsockopt(socket->get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return {};
  return read_process_stat(peer.pid).value_or({}).id;
}

shim::PublishRequest exit_event(const std::string& id, const TaskExit& exit) {
  shim::TaskExitEvent event;
  event.set_container_id(id);
  event.set_id(id);
  event.set_pid(static_cast<std::uint32_t>(exit.pid));
  event.set_exit_status(exit.code);
  const auto seconds = std::chrono::floor<std::chrono::seconds>(exit.time);
  event.mutable_exited_at()->set_seconds(seconds.time_since_epoch().count());
  event.mutable_exited_at()->set_nanos(
      static_cast<std::int32_t>(std::chrono::nanoseconds{exit.time - seconds}.count()));
  shim::PublishRequest request;
  request.set_topic("/tasks/exit");
  request.mutable_event()->set_type_url("containerd.events.TaskExit");
  request.mutable_event()->set_value(event.SerializeAsString());
  return request;
}

}  // namespace

void add_task_states(const StatusProbe& probe, std::vector<RecordLook>& looks, Deadline deadline) {
  if (probe.tasks.socket.empty() ||
      std::ranges::count(looks, RecordState::no_process, &RecordLook::state) == 0)
    return;
  const Result<GrpcConnection> containerd = GrpcConnection::open(probe.tasks.socket, deadline);
  for (std::size_t index = 0; containerd && index < looks.size(); ++index) {
    if (looks[index].state == RecordState::no_process)
      read_task(*containerd, probe.tasks, probe.records[index].id, looks[index], deadline);
    if (looks[index].exit) looks[index].containerd = server_of(probe.tasks.socket, deadline);
  }
}

Result<ExitProbe::Reply> read_exits(const ExitProbe& probe, Deadline deadline) {
  const std::vector<Conversation> conversations = ask_task_states(probe.shims, deadline.at_most(1s));
  ExitProbe::Reply exits;
  for (std::size_t index = 0; index < conversations.size(); ++index) {
    for (const auto& [task, bytes] : conversations[index].states) {
      shim::StateResponse state;
      if (!state.ParseFromString(bytes)) continue;
      if (const std::optional<TaskExit> exit = exit_in(state))
        exits[probe.shims[index].tasks[task].id] = *exit;
    }
  }
  return exits;
}

// Docker's own exit handling then does the rest. Every call of its API that could do so (kill, stop, restart)
// also marks the container as stopped by hand, which cancels its restart policy or resets its count of
// retries.
Result<ActionReply> replay_exit(const ReplayExitRequest& request, Deadline deadline) {
  const std::unique_ptr<RecordStore> docker = open_docker_records(request.docker);
  const Record record{request.id};
  const auto status = [&] { return docker->statuses({&record, 1}, deadline)[0]; };
  const Result<GrpcConnection> containerd = GrpcConnection::open(request.tasks.socket, deadline);
  if (!containerd) return containerd.error();

  RecordLook look{.pid = request.pid};
  read_task(*containerd, request.tasks, request.id, look, deadline);
  // Docker starts a container again under the same id, and would take the event for the end of the new run.
  const Result<RecordStatus> before = status();
  if (!before) return before.error();
  if (before->pid != request.pid || (look.task != TaskState::stopped && look.task != TaskState::absent))
    return Error{ErrorKind::failed, "its status has changed, so it was left alone"};

  const std::optional<TaskExit> known = look.exit ? look.exit : request.exit;
  const TaskExit exit = known.value_or(TaskExit{request.pid, unknown_exit_code, wall_time_now()});
  // The reply is empty, so any message can read it.
  const auto published = containerd->call<shim::IdRequest>("/containerd.services.events.v1.Events/Publish",
                                                           exit_event(request.id, exit), deadline,
                                                           request.tasks.containerd_namespace);
  if (!published) return published.error();

  for (; deadline.left() > 1s; std::this_thread::sleep_for(200ms)) {
    const Result<RecordStatus> after = status();
    if (after ? after->pid != request.pid : after.failed_with(ErrorKind::not_found)) {
      return ActionReply{cat("sent Docker the exit event that it had missed, with code ", exit.code,
                             known ? "" : ", since containerd had lost the true one")};
    }
  }
  return Error{ErrorKind::failed, "Docker was sent the exit event, and still calls the container running"};
}

}  // namespace watchdog::tasks
