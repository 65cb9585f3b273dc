// Runs a command with containerd's task API, as its CRI plugin would. Unlike ExecSync, that tells the pid.
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/json.h"
#include "base/text.h"
#include "checks/exec/probes/processes.h"
#include "checks/exec/probes/runners.h"
#include "clients/containerd.h"
#include "host/fd.h"
#include "host/file.h"

namespace watchdog::exec {
namespace {

// A start that is cut short can leave a process that the shim knows nothing of, so it gets this much longer.
constexpr Duration start_grace = 5s;
// Before it deletes an exec, the shim waits for whoever still has its output open.
constexpr Duration delete_timeout = 3s;
constexpr std::string_view marker_variable = "RUNTIME_WATCHDOG_EXEC";

Result<int> get_init_pid(const Containerd& containerd, const std::string& id, Deadline deadline) {
  // containerd gives up on a shim after 2 s, which a busy node can take.
  for (; !deadline.passed(); std::this_thread::sleep_for(100ms)) {
    const auto task = containerd.get_task(id, deadline);
    if (task.failed_with(ErrorKind::timeout)) continue;
    if (!task) return task.error();
    if (task->status() == task_api::TASK_RUNNING) return static_cast<int>(task->pid());
    if (task->status() != task_api::TASK_UNKNOWN) return Error{ErrorKind::not_found};
  }
  return Error{ErrorKind::timeout};
}

// The container's own process, so with its user, capabilities and security labels, but with our command.
Result<Json> get_process_spec(const Containerd& containerd, const task_api::IdRequest& task,
                              const std::vector<std::string>& command, Deadline deadline) {
  const auto reply =
      containerd.call<task_api::GetContainerResponse>("containers.v1.Containers/Get", task, deadline);
  if (!reply) return reply.error();
  Json process = Json::parse(reply->container().spec().value()).value_or({})["process"];
  if (process.is_null()) return invalid("the container's spec has no process");
  Json environment = Json::array_of(process["env"].items());
  environment.push(cat(marker_variable, "=1"));
  process.set("args", Json::array_of(command)).set("env", environment).set("terminal", false);
  // Json cannot hold RLIM_INFINITY. With none given, the OCI runtime applies the container's limits.
  return process.set("rlimits", Json());
}

// The FIFO to which the shim copies the command's output. A thread drains it, so the command never blocks.
class OutputFifo {
 public:
  explicit OutputFifo(std::string path) : path_(std::move(path)) {
    if (mkfifo(path_.c_str(), 0600) == 0) fd_ = Fd(open(path_.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
    if (fd_) reader_ = std::jthread([this](const std::stop_token& stop) { drain(stop); });
  }
  ~OutputFifo() { unlink(path_.c_str()); }

  bool is_open() const { return static_cast<bool>(fd_); }
  const std::string& path() const { return path_; }
  std::string finish() {
    reader_ = {};
    return text_;
  }

 private:
  void drain(const std::stop_token& stop) {
    std::array<char, output_limit> buffer;
    for (bool last = false; !last;) {
      last = stop.stop_requested();
      pollfd readable{.fd = fd_.get(), .events = POLLIN};
      poll(&readable, 1, last ? 0 : 50);
      const auto size =
          static_cast<std::size_t>(std::max<ssize_t>(0, read(fd_.get(), buffer.data(), buffer.size())));
      text_.append(buffer.data(), std::min(size, output_limit - text_.size()));
    }
  }

  std::string path_;
  Fd fd_;
  std::string text_;
  std::jthread reader_;  // Last, since it uses the rest.
};

// Starts an exec that the shim has accepted, waits for it, kills its session and deletes it.
Result<RunResult> run_exec(const Containerd& containerd, task_api::IdRequest exec, const RunRequest& request,
                           const ContainerProcesses& processes, OutputFifo& output, Deadline deadline) {
  const Time start = boot_time_now();
  const Deadline timeout = deadline.at_most(request.timeout);
  const Duration start_timeout = std::min(request.timeout + start_grace, deadline.left() - 1s);
  const auto pid = containerd.call("tasks.v1.Tasks/Start", exec,
                                   deadline.at_most(std::max(start_timeout, request.timeout)));
  const auto status = pid ? containerd.call("tasks.v1.Tasks/Wait", exec, timeout) : pid;
  RunResult result{.ending = Ending::timed_out, .latency = boot_time_now() - start};

  // Other shims, such as Kata's and gVisor's, give a pid that is not the command's on the host.
  const bool on_host =
      processes.are_visible() &&
      base_name(read_proc_link(processes.shim_pid(), "exe")).starts_with("containerd-shim-runc");
  if (pid && on_host) processes.kill_session(static_cast<int>(pid->value()), deadline, result);
  // Only an exec that has ended can be deleted. An error here changes nothing about the run.
  const Deadline deletion = deadline.at_most(delete_timeout);
  if (!status && (pid || pid.failed_with(ErrorKind::timeout))) {
    exec.set_signal(SIGKILL);
    (void)containerd.call("tasks.v1.Tasks/Kill", exec, deletion);
    exec.clear_signal();
    (void)containerd.call("tasks.v1.Tasks/Wait", exec, deletion);
    if (!on_host) result.leak = invisible_leak;
  }
  (void)containerd.call("tasks.v1.Tasks/DeleteProcess", exec, deletion);

  // containerd sees our deadline too, and may act on it, with any error, just before we do.
  if (!status && !status.failed_with(ErrorKind::timeout) && result.latency < request.timeout - 50ms) {
    return not_started(request, status.error());
  }
  if (status) set_exit(result, status->value(), output.finish());
  processes.record_strays({.session_leaders = !pid, .variable = marker_variable}, deadline, result);
  return result;
}

}  // namespace

Result<RunResult> run_through_containerd(const RunRequest& request, Deadline deadline) {
  const Deadline shim_deadline = deadline.at_most(request.shim_timeout);
  const Result<GrpcConnection> connection = GrpcConnection::open(request.endpoint.socket, shim_deadline);
  if (!connection) return connection.error();
  const Containerd containerd{*connection, "k8s.io"};
  task_api::IdRequest process;
  process.set_id(request.container);
  const Result<int> init = get_init_pid(containerd, request.container, shim_deadline);
  if (init.failed_with(ErrorKind::failed)) return init.error();
  if (!init) return not_started(request, init.error());
  const Result<Json> spec = get_process_spec(containerd, process, request.command, shim_deadline);
  if (!spec) return not_started(request, spec.error());
  if (deadline.left() < request.timeout) return Error{ErrorKind::local, "no time was left"};

  process.set_exec_id(cat("runtime-watchdog-", gettid(), '-', boot_time_now().time_since_epoch().count()));
  // Not in the service's own folder, which is missing if `check` runs without the service.
  OutputFifo output(cat("/run/", process.exec_id()));
  if (!output.is_open()) return Error{ErrorKind::local, errno_error(output.path()).message};

  task_api::ExecRequest exec;
  exec.set_container_id(request.container);
  exec.set_exec_id(process.exec_id());
  exec.set_stdout_path(output.path());
  exec.set_stderr_path(output.path());
  exec.mutable_spec()->set_type_url("types.containerd.io/opencontainers/runtime-spec/1/Process");
  exec.mutable_spec()->set_value(spec->dump());
  const auto added = containerd.call("tasks.v1.Tasks/Exec", exec, shim_deadline);
  if (!added) return not_started(request, added.error());
  return run_exec(containerd, process, request, ContainerProcesses(request.container, *init), output,
                  deadline);
}

}  // namespace watchdog::exec
