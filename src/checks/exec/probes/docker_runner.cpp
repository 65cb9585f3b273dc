#include <thread>

#include "base/json.h"
#include "base/text.h"
#include "checks/exec/probes/docker_output.h"
#include "checks/exec/probes/processes.h"
#include "checks/exec/probes/runners.h"
#include "clients/docker.h"

namespace watchdog::exec {
namespace {

constexpr Duration inspect_interval = 50ms;
constexpr std::size_t header_size = 8;
constexpr std::size_t length_offset = 4;
constexpr unsigned char last_kind = 3;  // stdin, stdout, stderr, and the daemon's own errors

struct ExecState {
  int pid = 0;  // On the host. 0 until it has started.
  bool running = false;
  std::optional<std::int64_t> exit_code;
};

class DockerExec {
 public:
  DockerExec(const Endpoint& docker, std::string id) : docker_(docker), id_(std::move(id)) {}

  Result<ExecState> inspect(Deadline deadline) const {
    const Result<Json> exec = ask_docker_for_json(docker_, {.target = cat("/exec/", id_, "/json")}, deadline);
    if (!exec) return exec.error();
    ExecState state{.pid = static_cast<int>((*exec)["Pid"].integer()),
                    .running = (*exec)["Running"].boolean()};
    if (!state.running && !(*exec)["ExitCode"].is_null()) state.exit_code = (*exec)["ExitCode"].integer();
    return state;
  }

  // Starts it, and returns once it has an exit code.
  Result<ExecState> run(DockerOutput& output, Deadline deadline) const {
    const Result<std::string> stream =
        ask_docker(docker_,
                   {.method = "POST",
                    .target = cat("/exec/", id_, "/start"),
                    .headers = {{"Connection", "Upgrade"}, {"Upgrade", "tcp"}},
                    .body = R"({"Detach":false,"Tty":false})",
                    .on_body = [&output](std::string_view bytes) { return output.feed(bytes); }},
                   deadline);
    if (!stream) return stream.error();
    if (!output.is_valid()) return Error{ErrorKind::invalid, "Docker's exec stream is not in frames"};
    for (;;) {
      Result<ExecState> state = inspect(deadline);
      if (!state || state->exit_code) return state;
      std::this_thread::sleep_for(inspect_interval);
    }
  }

  // Docker has no call for this. False if the exec has not started, and still may.
  bool kill(const ContainerProcesses& processes, Deadline deadline, RunResult& result) const {
    const Deadline asking = deadline.at_most(deadline.left() - 500ms);
    for (int pid = 0;; std::this_thread::sleep_for(inspect_interval)) {
      const Result<ExecState> state = inspect(asking);
      if (state.failed_with(ErrorKind::not_found)) return true;
      if (!state) {
        if (pid > 0) result.leak = invisible_leak;
        return pid > 0;
      }
      pid = state->pid;
      if (state->exit_code || !processes.members_of(pid).empty()) {
        processes.kill_session(pid, deadline, result);
        return true;
      }
    }
  }

 private:
  const Endpoint& docker_;
  std::string id_;
};

// An exec into a container whose shim is wedged would take a lock that `inspect` needs, and keep it. `top`
// goes through the shim and the OCI runtime as well, and takes none.
Result<int> reach_container(const RunRequest& request, Deadline deadline) {
  const std::string path = cat("/containers/", request.container);
  const Result<std::string> top =
      ask_docker(request.endpoint,
                 {.target = path + "/top", .on_body = [](std::string_view) { return false; }}, deadline);
  // It also fails on a host without `ps`, but only after the shim has answered.
  if (!top && !top.failed_with(ErrorKind::failed)) return top.error();
  const Result<Json> container = ask_docker_for_json(request.endpoint, {.target = path + "/json"}, deadline);
  if (!container) return container.error();
  return static_cast<int>((*container)["State"]["Pid"].integer());
}

Result<std::string> create_exec(const RunRequest& request, Deadline deadline) {
  Json body = Json::object();
  body.set("AttachStdout", true).set("AttachStderr", true).set("Cmd", Json::array_of(request.command));
  const Result<Json> created = ask_docker_for_json(
      request.endpoint,
      {.method = "POST", .target = cat("/containers/", request.container, "/exec"), .body = body.dump()},
      deadline);
  if (!created) return created.error();
  if ((*created)["Id"].text().empty()) return Error{ErrorKind::invalid, "Docker gave the exec no id"};
  return (*created)["Id"].text();
}

// Ends the exec of an earlier run, if it has started since. False while there is no telling.
bool kill_earlier_exec(const RunRequest& request, Deadline deadline) {
  if (request.unsettled_exec.empty()) return true;
  const DockerExec earlier(request.endpoint, request.unsettled_exec);
  const Result<ExecState> state = earlier.inspect(deadline);
  if (!state) return state.failed_with(ErrorKind::not_found);
  // Once it has ended, its pid may have gone to another.
  if (!state->running) return true;
  RunResult unused;
  ContainerProcesses(request.container).kill_session(state->pid, deadline, unused);
  return state->pid > 0;
}

Result<RunResult> run_created(const RunRequest& request, const std::string& id,
                              const ContainerProcesses& processes, Deadline deadline) {
  const DockerExec exec(request.endpoint, id);
  DockerOutput output;
  const Time start = boot_time_now();
  const Result<ExecState> state = exec.run(output, deadline.at_most(request.timeout));
  const Duration latency = boot_time_now() - start;
  if (state.failed_with(ErrorKind::failed) || state.failed_with(ErrorKind::not_found)) {
    return not_started(request, state.error());
  }

  RunResult result;
  set_exit(result, state ? state->exit_code.value_or(0) : 0, output.text());
  if (!state) {
    result.ending = Ending::timed_out;
    if (!exec.kill(processes, deadline, result)) result.unsettled_exec = id;
    if (!state.failed_with(ErrorKind::timeout)) return without_command(state.error());
  } else if (state->pid == 0 && result.ending == Ending::failed) {
    // Docker reports a failed start inside the stream.
    result = *not_started(request, {ErrorKind::failed, output.text()});
  } else {
    processes.kill_session(state->pid, deadline, result);
  }
  result.latency = latency;
  processes.record_strays({}, deadline, result);
  return result;
}

}  // namespace

bool DockerOutput::feed(std::string_view bytes) {
  while (valid_ && !bytes.empty()) {
    if (left_in_frame_ > 0) {
      const std::string_view piece = bytes.substr(0, left_in_frame_);
      text_ += piece.substr(0, output_limit - text_.size());
      left_in_frame_ -= piece.size();
      bytes.remove_prefix(piece.size());
      continue;
    }
    const auto byte = static_cast<unsigned char>(bytes[0]);
    valid_ = header_.size() >= length_offset || byte <= (header_.empty() ? last_kind : 0);
    header_ += bytes[0];
    bytes.remove_prefix(1);
    if (header_.size() < header_size) continue;
    for (const char digit : header_.substr(length_offset)) {
      left_in_frame_ = left_in_frame_ * 256 + static_cast<unsigned char>(digit);
    }
    header_.clear();
  }
  return valid_;
}

Result<RunResult> run_through_docker(const RunRequest& request, Deadline deadline) {
  const Deadline shim_deadline = deadline.at_most(request.shim_timeout);
  if (!kill_earlier_exec(request, shim_deadline)) {
    RunResult result = *not_started(request, {ErrorKind::timeout});
    result.unsettled_exec = request.unsettled_exec;
    return result;
  }
  const Result<int> init = reach_container(request, shim_deadline);
  if (!init) return not_started(request, init.error());
  const Result<std::string> id = create_exec(request, shim_deadline);
  if (!id) return not_started(request, id.error());
  if (deadline.left() < request.timeout) return Error{ErrorKind::local, "no time was left"};
  return run_created(request, *id, ContainerProcesses(request.container, *init), deadline);
}

}  // namespace watchdog::exec
