#include <malloc.h>

#include <thread>

#include "checks/exec/probes/runners.h"
#include "checks/exec/probes/shim_watch.h"
#include "clients/cri.h"
#include "clients/grpc_connection.h"
#include "cri.pb.h"
#include "task_state.pb.h"

namespace watchdog::exec {
namespace {

// What a runtime gets, past its own timeout, to kill the command and say so.
constexpr Duration runtime_grace = 5s;
// After a hang-up the shim takes 2 s to drop an exec, and a busy node adds to that.
constexpr Duration hang_up_allowance = 5s;
// The runtime sees our deadline too, and may act on it, with any error, just before we do.
constexpr Duration deadline_skew = 50ms;

// The container's init; 0 if the runtime does not tell. Only a running container gives no error.
Result<int> ask_cri_for_init(const GrpcConnection& runtime, const RunRequest& request, Deadline deadline) {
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

// The same, from the shim itself where there is one. A shim that does not answer is a timeout.
Result<int> ask_for_init(const GrpcConnection& runtime, const RunRequest& request, Deadline deadline) {
  if (request.endpoint.kind != RuntimeKind::containerd) return ask_cri_for_init(runtime, request, deadline);
  TaskRequest question;
  question.set_container_id(request.container);
  for (;;) {
    const auto reply =
        runtime.call<TaskResponse>("/containerd.services.tasks.v1.Tasks/Get", question, deadline, "k8s.io");
    if (reply.failed_with(ErrorKind::unimplemented)) return ask_cri_for_init(runtime, request, deadline);
    if (reply && reply->process().status() == Task::RUNNING) return static_cast<int>(reply->process().pid());
    if (reply && reply->process().status() != Task::UNKNOWN) return Error{ErrorKind::not_found};
    if (!reply && !reply.failed_with(ErrorKind::timeout)) return reply.error();
    // containerd gives up on a shim after 2 s, which a busy node can take.
    if (deadline.passed()) return Error{ErrorKind::timeout};
    std::this_thread::sleep_for(100ms);
  }
}

Result<RunResult> interpret(const Result<cri::ExecSyncResponse>& reply) {
  if (reply) {
    const std::string& errors = reply->standard_error();
    if (reply->exit_code() == -1 && errors.starts_with("command timed out")) {
      return RunResult{.ending = Ending::timed_out};  // CRI-O's way.
    }
    return exited(reply->exit_code(), errors.empty() ? reply->standard_output() : errors);
  }
  switch (reply.error().kind) {
    case ErrorKind::timeout:
      return RunResult{.ending = Ending::timed_out};
    case ErrorKind::not_found:
      return RunResult{.ending = Ending::not_running};
    case ErrorKind::too_large:
      return RunResult{.ending = Ending::failed, .detail = "it printed more than ExecSync can return"};
    case ErrorKind::failed:
      return refused_by_runtime(reply.error().message);
    default:
      return without_command(reply.error());
  }
}

struct Call {
  Result<RunResult> result;
  bool hung_up = false;
  bool command_ran = false;  // The runtime has said that it ran, and how it ended.
  Duration ran_for_at_least{};
};

// ExecSync takes no finer timeout, and 0 would mean forever.
std::chrono::seconds whole_seconds(const RunRequest& request) {
  return std::chrono::ceil<std::chrono::seconds>(request.timeout);
}

Call exec_sync(const GrpcConnection& runtime, const RunRequest& request, Deadline deadline) {
  cri::ExecSyncRequest question;
  question.set_container_id(request.container);
  for (const std::string& word : request.command) question.add_cmd(word);
  question.set_timeout(whole_seconds(request).count());

  const Time start = boot_time_now();
  auto reply =
      runtime.call<cri::ExecSyncResponse>(cri_method(request.endpoint.cri, "ExecSync"), question, deadline);
  const Duration latency = boot_time_now() - start;
  const bool hung_up = !reply && deadline.left() < deadline_skew;
  if (hung_up) reply = Error{ErrorKind::timeout};
  const bool killed = !hung_up && reply.failed_with(ErrorKind::timeout) && latency >= whole_seconds(request);
  Call call{.result = interpret(reply),
            .hung_up = hung_up,
            .command_ran = reply || killed || reply.failed_with(ErrorKind::too_large),
            .ran_for_at_least = killed ? whole_seconds(request) : 0s};
  if (!call.result) return call;
  call.result->latency = latency;
  if (latency > request.timeout && call.result->ending != Ending::not_running) {
    call.result->ending = Ending::timed_out;
  }
  return call;
}

// The runtime's timeout runs from the command's start, and is what ends the command. We hang up only well
// after it: a start that is cut short can leave a process that the runtime knows nothing of.
Deadline call_deadline_of(const RunRequest& request, Deadline deadline, Duration reserve) {
  const Duration patience = std::min(whole_seconds(request) + runtime_grace, deadline.left() - reserve);
  return deadline.at_most(std::max(patience, request.timeout));
}

Result<RunResult> run_watched(const GrpcConnection& runtime, const RunRequest& request, const Census& census,
                              ShimWatch& watch, Deadline deadline) {
  const Time start = boot_time_now();
  const Deadline call_deadline = call_deadline_of(request, deadline, hang_up_allowance);
  const Time hang_up = start + call_deadline.left() - deadline_skew;
  std::optional<int> session;
  RunResult cleanup;
  std::jthread observer([&](const std::stop_token& stop) {
    while (!stop.stop_requested() && !session) {
      watch.observe(10ms);
      if (boot_time_now() - start > request.timeout) session = watch.ours_while_overdue();
    }
    if (session) census.end_session(*session, deadline, cleanup);
  });
  Call call = exec_sync(runtime, request, call_deadline);
  observer.request_stop();
  observer.join();
  if (!call.result) return call.result;

  if (!session) {
    if (call.command_ran) session = watch.ours_after_reply(start + call.ran_for_at_least);
    if (call.hung_up) session = watch.ours_after_hang_up(hang_up, deadline.at_most(deadline.left() - 500ms));
    if (session) census.end_session(*session, deadline, cleanup);
  }
  watch.observe(0s);
  census.note_strays(watch.other_sessions(), call.hung_up && !session, deadline, cleanup);
  cleanup.ending = call.result->ending;
  cleanup.latency = call.result->latency;
  cleanup.detail = std::move(call.result->detail);
  cleanup.output = std::move(call.result->output);
  return cleanup;
}

// With no pid to go by, the killing is left to the runtime, and we can only look for what it missed.
Result<RunResult> run_unwatched(const GrpcConnection& runtime, const RunRequest& request,
                                const Census& census, Deadline deadline) {
  Call call = exec_sync(runtime, request, call_deadline_of(request, deadline, 500ms));
  if (!call.result) return call.result;
  const bool timed_out = call.result->ending == Ending::timed_out;
  if (timed_out && (!census.can_see() || request.endpoint.kind == RuntimeKind::containerd)) {
    call.result->leak = out_of_sight;
  } else {
    census.note_strays({}, timed_out, deadline, *call.result);
  }
  return call.result;
}

}  // namespace

Result<RunResult> run_through_cri(const RunRequest& request, Deadline deadline) {
  const Deadline shim_deadline = deadline.at_most(request.shim_timeout);
  const Result<GrpcConnection> runtime = GrpcConnection::open(request.endpoint.socket, shim_deadline);
  if (!runtime) return runtime.error();
  const Result<int> init = ask_for_init(*runtime, request, shim_deadline);
  if (init.failed_with(ErrorKind::timeout)) return unreachable(request);
  if (init.failed_with(ErrorKind::not_found)) return RunResult{.ending = Ending::not_running};
  if (!init) return init.error();
  if (deadline.left() < request.timeout) return Error{ErrorKind::local, "no time was left"};

  const Census census(request.container, *init);
  std::optional<ShimWatch> watch = ShimWatch::open(census, request);
  Result<RunResult> result = watch ? run_watched(*runtime, request, census, *watch, deadline)
                                   : run_unwatched(*runtime, request, census, deadline);
  // ExecSync hands over all output in one piece, which may have been megabytes.
  malloc_trim(0);
  return result;
}

}  // namespace watchdog::exec
