// Runs a command with ExecSync. That tells no pid, so the killing is left to the runtime, as CRI-O does it.
#include <malloc.h>

#include <algorithm>

#include "checks/exec/probes/processes.h"
#include "checks/exec/probes/runners.h"
#include "clients/cri.h"
#include "clients/grpc_connection.h"

namespace watchdog::exec {
namespace {

// What a runtime gets, past its own timeout, to kill the command and say so.
constexpr Duration runtime_grace = 5s;
// The runtime sees our deadline too, and may act on it, with any error, just before we do.
constexpr Duration deadline_skew = 50ms;

// The container's init; 0 if the runtime does not tell. Only a running container gives no error.
Result<int> get_init_pid(const GrpcConnection& runtime, const RunRequest& request, Deadline deadline) {
  cri::StatusOfRequest question;
  question.set_id(request.container);
  question.set_verbose(true);
  const auto reply = runtime.call<cri::ContainerStatusResponse>(
      cri_method(request.endpoint.cri, "ContainerStatus"), question, deadline);
  if (reply.failed_with(ErrorKind::unimplemented)) return 0;
  if (!reply) return reply.error();
  if (reply->status().state() != cri::CONTAINER_RUNNING) return Error{ErrorKind::not_found};
  return init_pid_in(*reply);
}

Result<RunResult> interpret(const RunRequest& request, const Result<cri::ExecSyncResponse>& reply) {
  if (reply.failed_with(ErrorKind::timeout)) return RunResult{.ending = Ending::timed_out};
  if (reply.failed_with(ErrorKind::too_large)) {
    return RunResult{.ending = Ending::failed, .detail = "it printed more than ExecSync can return"};
  }
  if (!reply) return not_started(request, reply.error());
  const std::string& errors = reply->standard_error();
  if (reply->exit_code() == -1 && errors.starts_with("command timed out")) {
    return RunResult{.ending = Ending::timed_out};  // CRI-O's way.
  }
  RunResult result;
  set_exit(result, reply->exit_code(), errors.empty() ? reply->standard_output() : errors);
  return result;
}

Result<RunResult> exec_sync(const GrpcConnection& runtime, const RunRequest& request, Deadline deadline) {
  // ExecSync takes no finer timeout, and 0 would mean forever.
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(request.timeout);
  cri::ExecSyncRequest call;
  call.set_container_id(request.container);
  for (const std::string& word : request.command) call.add_cmd(word);
  call.set_timeout(seconds.count());

  // The runtime's timeout runs from the command's start, and is what ends the command. We hang up only well
  // after it: a start that is cut short can leave a process that the runtime knows nothing of.
  const Deadline hang_up = deadline.at_most(
      std::max(request.timeout, std::min<Duration>(seconds + runtime_grace, deadline.left() - 500ms)));
  const Time start = boot_time_now();
  auto reply =
      runtime.call<cri::ExecSyncResponse>(cri_method(request.endpoint.cri, "ExecSync"), call, hang_up);
  if (!reply && hang_up.left() < deadline_skew) reply = Error{ErrorKind::timeout};
  Result<RunResult> result = interpret(request, reply);
  if (!result) return result;
  result->latency = boot_time_now() - start;
  if (result->latency > request.timeout && result->ending != Ending::not_running)
    result->ending = Ending::timed_out;
  return result;
}

}  // namespace

Result<RunResult> run_through_cri(const RunRequest& request, Deadline deadline) {
  const Deadline shim_deadline = deadline.at_most(request.shim_timeout);
  const Result<GrpcConnection> runtime = GrpcConnection::open(request.endpoint.socket, shim_deadline);
  if (!runtime) return runtime.error();
  const Result<int> init = get_init_pid(*runtime, request, shim_deadline);
  if (init.failed_with(ErrorKind::failed)) return init.error();
  if (!init) return not_started(request, init.error());
  if (deadline.left() < request.timeout) return Error{ErrorKind::local, "no time was left"};

  const ContainerProcesses processes(request.container, *init);
  Result<RunResult> result = exec_sync(*runtime, request, deadline);
  // ExecSync hands over all output in one piece, which may have been megabytes.
  malloc_trim(0);
  if (!result) return result;
  const bool timed_out = result->ending == Ending::timed_out;
  if (timed_out && !processes.are_visible()) result->leak = invisible_leak;
  processes.record_strays({.session_leaders = timed_out}, deadline, *result);
  return result;
}

}  // namespace watchdog::exec
