// Compares what a daemon lists with the status of each entry, and repairs the entries that are wrong.
// The handlers of all the jobs of this check are registered at the end.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <future>
#include <map>
#include <span>
#include <thread>

#include "base/json.h"
#include "base/redact.h"
#include "base/text.h"
#include "checks/tasks/probes/processes.h"
#include "checks/tasks/probes/ttrpc.h"
#include "clients/containerd.h"
#include "clients/cri.h"
#include "clients/docker.h"
#include "clients/docker_stacks.h"
#include "cri.pb.h"
#include "host/cgroup.h"
#include "host/handlers.h"
#include "host/proc.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace tasks {
namespace {

constexpr std::size_t statuses_at_once = 16;
constexpr std::size_t max_detail = 300;
// After this long an inspect is waited for on a thread of its own, beside the next ones.
constexpr Duration quick_answer = 200ms;
// What containerd and Docker themselves report for a task whose exit code is lost.
constexpr std::uint32_t unknown_exit_code = 255;

// What a daemon says about one record. A record that it does not know is the error not_found.
struct Inspection {
  bool exited = false;
  int pid = 0;  // 0 unless it is running, and the daemon tells.
  ExitPolicy on_exit;
  RecordState removal = RecordState::ok;  // Or `removing` or `dead`, under Docker.
  std::string error;                      // Why it is dead.
};

bool has_process(std::string_view state) {
  return state == "running" || state == "paused";
}

ExitPolicy exit_policy_of(const Json& container) {
  const std::string name = container["HostConfig"]["RestartPolicy"]["Name"].text();
  return {name == "always" || name == "unless-stopped", container["HostConfig"]["AutoRemove"].boolean()};
}

Result<Inspection> inspect_in_docker(const Endpoint& docker, const std::string& id, Deadline deadline) {
  const Result<Json> container =
      ask_docker_for_json(docker, {.target = cat("/containers/", id, "/json")}, deadline);
  if (!container) return container.error();
  const Json& state = (*container)["State"];
  if (state["Status"].text() == "removing") return Inspection{.removal = RecordState::removing};
  if (state["Status"].text() == "dead")
    return Inspection{.removal = RecordState::dead,
                      .error = shorten(redact(state["Error"].text()), 2 * max_detail)};
  if (!has_process(state["Status"].text())) return Inspection{state["Status"].text() == "exited"};
  return Inspection{false, static_cast<int>(state["Pid"].integer()), exit_policy_of(*container)};
}

// dockershim, containerd 1.5 and CRI-O's storage say so only in words.
bool says_missing(const Error& error) {
  const std::string message = lower_case(error.message);
  return error.kind == ErrorKind::not_found ||
         (error.kind == ErrorKind::failed &&
          (contains(message, "no such container") || contains(message, "does not exist") ||
           contains(message, "container not known")));
}

Result<Inspection> parse_cri_status(const Record& record, const Result<std::string>& bytes) {
  if (!bytes)
    return says_missing(bytes.error()) ? Error{ErrorKind::not_found, bytes.error().message} : bytes.error();
  if (record.sandbox) return Inspection{};
  const auto response = GrpcConnection::parse<cri::ContainerStatusResponse>(bytes);
  if (!response) return response.error();
  const auto state = response->status().state();
  return Inspection{state == cri::CONTAINER_EXITED,
                    state == cri::CONTAINER_RUNNING ? init_pid_in(*response) : 0};
}

// A daemon's containers and sandboxes, through CRI or through Docker's API.
struct Daemon {
  Endpoint endpoint;
  std::optional<GrpcConnection> grpc;  // None for Docker.

  static Result<Daemon> open(const Endpoint& endpoint, Deadline deadline) {
    if (endpoint.kind == RuntimeKind::docker) return Daemon{endpoint};
    Result<GrpcConnection> connection = GrpcConnection::open(endpoint.socket, deadline);
    if (!connection) return connection.error();
    return Daemon{endpoint, std::move(*connection)};
  }

  std::string method(std::string_view name) const { return cri_method(endpoint.cri, name); }

  // Side by side, so that one record that hangs delays no other.
  std::vector<Result<Inspection>> inspect(std::span<const Record> records, Deadline deadline) const {
    return grpc ? inspect_over_cri(records, deadline) : inspect_over_http(records, deadline);
  }

  std::vector<Result<Inspection>> inspect_over_cri(std::span<const Record> records, Deadline deadline) const {
    std::vector<GrpcCall> calls;
    for (const Record& record : records) {
      cri::StatusOfRequest request;
      request.set_id(record.id);
      // A sandbox's verbose status goes to its shim, and would hang with it.
      request.set_verbose(record.thorough && !record.sandbox);
      calls.push_back(
          {method(record.sandbox ? "PodSandboxStatus" : "ContainerStatus"), request.SerializeAsString()});
    }
    std::vector<Result<Inspection>> statuses;
    for (const Result<std::string>& reply : grpc->call_all(calls, deadline)) {
      statuses.push_back(parse_cri_status(records[statuses.size()], reply));
    }
    return statuses;
  }

  std::vector<Result<Inspection>> inspect_over_http(std::span<const Record> records,
                                                    Deadline deadline) const {
    std::vector<Result<Inspection>> statuses;
    std::map<std::size_t, std::future<Result<Inspection>>> slow;
    for (const Record& record : records) {
      statuses.push_back(slow.empty() ? inspect_in_docker(endpoint, record.id, deadline.at_most(quick_answer))
                                      : Error{ErrorKind::timeout});
      if (!statuses.back().failed_with(ErrorKind::timeout)) continue;
      slow[statuses.size() - 1] = std::async(std::launch::async | std::launch::deferred, inspect_in_docker,
                                             endpoint, record.id, deadline);
    }
    for (auto& [index, status] : slow) statuses[index] = status.get();
    return statuses;
  }

  // Whether each listed id is running.
  Result<std::map<std::string, bool>> list(Deadline deadline) const {
    std::map<std::string, bool> running;
    if (!grpc) {
      const Result<Json> all = ask_docker_for_json(endpoint, {.target = "/containers/json?all=1"}, deadline);
      if (!all) return all.error();
      for (const Json& each : all->items()) running[each["Id"].text()] = has_process(each["State"].text());
      return running;
    }
    const auto replies = grpc->call_all({{method("ListContainers")}, {method("ListPodSandbox")}}, deadline);
    const auto containers = GrpcConnection::parse<cri::ListContainersResponse>(replies[0]);
    const auto sandboxes = GrpcConnection::parse<cri::ListPodSandboxResponse>(replies[1]);
    if (!containers) return containers.error();
    if (!sandboxes) return sandboxes.error();
    for (const cri::Container& each : containers->containers())
      running[each.id()] = each.state() == cri::CONTAINER_RUNNING;
    for (const cri::PodSandbox& each : sandboxes->items())
      running[each.id()] = each.state() == cri::SANDBOX_READY;
    return running;
  }
};

std::optional<TaskExit> exit_in(const task_api::StateResponse& state) {
  if (state.status() != task_api::TASK_STOPPED) return std::nullopt;
  // Go's zero time, which a shim may send, is too far back for our clock.
  const std::chrono::seconds seconds{std::clamp<std::int64_t>(state.exited_at().seconds(), 0, UINT32_MAX)};
  const auto fraction =
      std::chrono::duration_cast<Duration>(std::chrono::nanoseconds{state.exited_at().nanos()});
  return TaskExit{static_cast<int>(state.pid()), state.exit_status(), WallTime{seconds + fraction}};
}

// Adds containerd's view of the task with the pid in `status`.
void read_task(const Containerd& containerd, const std::string& id, RecordStatus& status, Deadline deadline) {
  const auto task = containerd.get_task(id, deadline);
  if (task.failed_with(ErrorKind::not_found)) status.task = TaskState::absent;
  if (!task || static_cast<int>(task->pid()) != status.pid) return;
  status.exit = exit_in(*task);
  status.task = status.exit ? TaskState::stopped : TaskState::running;
}

// A thread in state D that keeps a container from ending, once its first process has been killed or has
// exited.
int find_unkillable(const std::string& id, int init) {
  // A first process that exits waits for all others in its PID namespace.
  if (!is_exiting(init)) return 0;
  for (const int pid : list_pids()) {
    if (container_of_cgroup(read_proc(pid, "cgroup")) != id) continue;
    for (const int thread : list_threads(pid)) {
      if (read_status_field(thread, "State").starts_with('D')) return thread;
    }
  }
  return 0;
}

// conmon has no socket to ask. It is the parent of the container's first process.
int find_stuck_conmon(int init) {
  const ProcessStat child = read_process_stat(init).value_or({});
  const ProcessStat parent = read_process_stat(child.parent).value_or({});
  const bool has_exited = child.state == 'Z' && child.threads <= 1;
  return parent.name == "conmon" && (parent.state == 'T' || has_exited) ? parent.id.pid : 0;
}

RecordStatus classify(const Record& record, const Result<Inspection>& found, const StatusProbe& probe) {
  const ProcessId daemon = probe.daemon;
  if (found.failed_with(ErrorKind::timeout)) return {RecordState::silent};
  if (found.failed_with(ErrorKind::not_found))
    return {.state = RecordState::no_status, .detail = shorten(found.error().message, max_detail)};
  if (!found) return {RecordState::failed};
  if (found->exited && record.running) return {RecordState::exited};
  if (found->removal != RecordState::ok) return {.state = found->removal, .detail = found->error};
  const bool has_init = found->pid > 0 && exists(proc_path(found->pid, ""));
  if (has_init && probe.endpoint.kind == RuntimeKind::docker) {
    if (const int thread = find_unkillable(record.id, found->pid))
      return {.state = RecordState::unkillable, .pid = thread, .detail = describe_process(thread)};
  }
  if (has_init && probe.endpoint.kind == RuntimeKind::crio) {
    if (const int conmon = find_stuck_conmon(found->pid))
      return {.state = RecordState::no_monitor, .pid = conmon, .detail = describe_process(conmon)};
  }
  // The daemon's pids mean nothing to us unless it shares our PID namespace.
  if (found->pid <= 0 || has_init || daemon.pid <= 0 || !is_host_process(daemon.pid))
    return {RecordState::ok};
  return {.state = RecordState::no_process,
          .pid = found->pid,
          .detail = cat("there is no pid ", found->pid),
          .on_exit = found->on_exit};
}

// A container that was removed or has ended since the list is no ghost, so a newer list has the last word.
Result<Done> compare_with_list(const StatusProbe& probe, const Daemon& daemon,
                               std::vector<RecordStatus>& statuses, Deadline deadline) {
  const auto doubtful = [](const RecordStatus& status) {
    return status.state != RecordState::ok && status.state != RecordState::unasked;
  };
  if (std::ranges::none_of(statuses, doubtful)) return Done{};
  const Result<std::map<std::string, bool>> listed = daemon.list(deadline.at_most(probe.timeout));
  if (!listed) return listed.error();
  for (std::size_t index = 0; index < statuses.size(); ++index) {
    const auto entry = listed->find(probe.records[index].id);
    const bool ended =
        statuses[index].state == RecordState::no_process || statuses[index].state == RecordState::exited;
    if (entry == listed->end() || (ended && !entry->second)) {
      statuses[index] = {RecordState::ok};
    }
  }
  return Done{};
}

// Docker's API does not tell that a `docker stop` is under way, which overrides the restart policy.
bool is_being_stopped(const std::string& docker_root, const std::string& id) {
  if (!is_container_id(id)) return false;
  const std::string config = read_or_empty(cat(docker_root, "/containers/", id, "/config.v2.json"));
  return Json::parse(config).value_or({})["HasBeenManuallyStopped"].boolean();
}

void add_task_states(const StatusProbe& probe, std::vector<RecordStatus>& statuses, Deadline deadline) {
  if (probe.tasks.socket.empty() ||
      std::ranges::count(statuses, RecordState::no_process, &RecordStatus::state) == 0)
    return;
  const Result<GrpcConnection> containerd = GrpcConnection::open(probe.tasks.socket, deadline);
  const Result<Fd> socket = connect_unix(probe.tasks.socket, deadline);
  for (std::size_t index = 0; containerd && index < statuses.size(); ++index) {
    if (statuses[index].state != RecordState::no_process) continue;
    read_task({*containerd, probe.tasks.containerd_namespace}, probe.records[index].id, statuses[index],
              deadline);
    if (socket) statuses[index].containerd = peer_of(socket->get()).value_or({}).id;
  }
}

void add_causes(const StatusProbe& probe, const Daemon& daemon, std::vector<RecordStatus>& statuses,
                Deadline deadline) {
  add_task_states(probe, statuses, deadline);
  std::optional<std::string> waits_for;
  for (std::size_t index = 0; index < statuses.size(); ++index) {
    RecordStatus& status = statuses[index];
    const Record plain{probe.records[index].id, probe.records[index].sandbox};
    if (status.state == RecordState::no_status) {
      const Result<Inspection> found = daemon.inspect({&plain, 1}, deadline)[0];
      if (!found && !found.failed_with(ErrorKind::not_found)) status.state = RecordState::failed;
      status.plain_status_works = static_cast<bool>(found);
    } else if (!daemon.grpc &&
               (status.state == RecordState::silent || status.state == RecordState::no_process)) {
      if (!waits_for) waits_for = docker_waits_for(probe.daemon.pid);
      status.waits_for = *waits_for;
      if (status.state == RecordState::no_process && is_being_stopped(probe.root_dir, plain.id))
        status.on_exit = {.auto_remove = status.on_exit.auto_remove};
    }
  }
}

void add_docker_stacks(const StatusProbe& probe, std::vector<RecordStatus>& statuses, Deadline deadline) {
  std::optional<std::string> stacks;
  for (std::size_t index = 0; index < statuses.size(); ++index) {
    RecordStatus& status = statuses[index];
    const bool silent = status.state == RecordState::silent;
    if (!silent && !(status.state == RecordState::removing && probe.records[index].explain_removal)) continue;
    if (!stacks) stacks = read_docker_stacks(probe.endpoint, deadline);
    status.detail = silent ? describe_lock_holders(*stacks) : describe_removals(*stacks);
  }
}

Result<StatusProbe::Reply> probe_statuses(const StatusProbe& probe, Deadline deadline) {
  const Deadline last_start = deadline.at_most(probe.timeout);
  const Result<Daemon> daemon = Daemon::open(probe.endpoint, last_start);
  if (!daemon) return daemon.error();
  std::vector<RecordStatus> statuses;
  while (statuses.size() < probe.records.size() && !last_start.passed()) {
    const std::span<const Record> rest = std::span(probe.records).subspan(statuses.size());
    const std::span<const Record> batch = rest.first(std::min(rest.size(), statuses_at_once));
    for (const Result<Inspection>& found : daemon->inspect(batch, deadline.at_most(probe.timeout))) {
      if (!found && (could_not_probe(found.error()) || found.failed_with(ErrorKind::refused)))
        return found.error();
      statuses.push_back(classify(probe.records[statuses.size()], found, probe));
    }
  }
  statuses.resize(probe.records.size());
  if (const Result<Done> compared = compare_with_list(probe, *daemon, statuses, deadline); !compared)
    return compared.error();
  add_causes(probe, *daemon, statuses, deadline.at_most(probe.timeout));
  if (!daemon->grpc) add_docker_stacks(probe, statuses, deadline.at_most(1s));
  return statuses;
}

Result<ActionReply> remove_record(const RemoveRequest& request, Deadline deadline) {
  const Result<Daemon> daemon = Daemon::open(request.endpoint, deadline);
  if (!daemon) return daemon.error();
  if (!daemon->grpc || !daemon->inspect({&request.record, 1}, deadline)[0].failed_with(ErrorKind::not_found))
    return Error{ErrorKind::failed, "its status has changed, so it was left alone"};
  cri::IdRequest id;
  id.set_id(request.record.id);
  const std::string method = daemon->method(request.record.sandbox ? "RemovePodSandbox" : "RemoveContainer");
  if (const auto removed = daemon->grpc->call<cri::Empty>(method, id, deadline); !removed)
    return removed.error();
  return ActionReply{"removed its record"};
}

Result<ExitProbe::Reply> read_exits(const ExitProbe& probe, Deadline deadline) {
  const std::vector<Conversation> conversations = ask_task_states(probe.shims, deadline.at_most(1s));
  ExitProbe::Reply exits;
  for (std::size_t index = 0; index < conversations.size(); ++index) {
    for (const auto& [task, bytes] : conversations[index].states) {
      task_api::StateResponse state;
      if (!state.ParseFromString(bytes)) continue;
      if (const std::optional<TaskExit> exit = exit_in(state))
        exits[probe.shims[index].tasks[task].id] = *exit;
    }
  }
  return exits;
}

task_api::PublishRequest exit_event(const std::string& id, const TaskExit& exit) {
  task_api::TaskExitEvent event;
  event.set_container_id(id);
  event.set_id(id);
  event.set_pid(static_cast<std::uint32_t>(exit.pid));
  event.set_exit_status(exit.code);
  const auto seconds = std::chrono::floor<std::chrono::seconds>(exit.time);
  event.mutable_exited_at()->set_seconds(seconds.time_since_epoch().count());
  event.mutable_exited_at()->set_nanos(
      static_cast<std::int32_t>(std::chrono::nanoseconds{exit.time - seconds}.count()));
  task_api::PublishRequest request;
  request.set_topic("/tasks/exit");
  request.mutable_event()->set_type_url("containerd.events.TaskExit");
  request.mutable_event()->set_value(event.SerializeAsString());
  return request;
}

// Has containerd publish the exit again, and Docker's own exit handling does the rest. Every call of its API
// that could do so (kill, stop, restart) also marks the container as stopped by hand, which cancels its
// restart policy or resets its count of retries.
Result<ActionReply> replay_exit(const ReplayExitRequest& request, Deadline deadline) {
  const Result<GrpcConnection> connection = GrpcConnection::open(request.tasks.socket, deadline);
  if (!connection) return connection.error();
  const Containerd containerd{*connection, request.tasks.containerd_namespace};

  RecordStatus status{.pid = request.pid};
  read_task(containerd, request.id, status, deadline);
  // Docker starts a container again under the same id, and would take the event for the end of the new run.
  const Result<Inspection> before = inspect_in_docker(request.docker, request.id, deadline);
  if (!before) return before.error();
  if (before->pid != request.pid || (status.task != TaskState::stopped && status.task != TaskState::absent))
    return Error{ErrorKind::failed, "its status has changed, so it was left alone"};

  const std::optional<TaskExit> known = status.exit ? status.exit : request.exit;
  const TaskExit exit = known.value_or(TaskExit{request.pid, unknown_exit_code, wall_time_now()});
  const auto published = containerd.call("events.v1.Events/Publish", exit_event(request.id, exit), deadline);
  if (!published) return published.error();

  for (; deadline.left() > 1s; std::this_thread::sleep_for(200ms)) {
    const Result<Inspection> after = inspect_in_docker(request.docker, request.id, deadline);
    if (after ? after->pid != request.pid : after.failed_with(ErrorKind::not_found)) {
      return ActionReply{cat("sent Docker the exit event that it had missed, with code ", exit.code,
                             known ? "" : ", since containerd had lost the true one")};
    }
  }
  return Error{ErrorKind::failed, "Docker was sent the exit event, and still calls the container running"};
}

}  // namespace
}  // namespace tasks

void add_tasks_handlers(Handlers& handlers) {
  handlers.add<tasks::ProcessScanRequest>(tasks::scan_processes);
  handlers.add<tasks::ShimProbe>(tasks::probe_shims);
  handlers.add<tasks::KillHelpersRequest>(tasks::kill_helpers);
  handlers.add<tasks::StatusProbe>(tasks::probe_statuses);
  handlers.add<tasks::ExitProbe>(tasks::read_exits);
  handlers.add<tasks::RemoveRequest>(tasks::remove_record);
  handlers.add<tasks::ReplayExitRequest>(tasks::replay_exit);
}

}  // namespace watchdog
