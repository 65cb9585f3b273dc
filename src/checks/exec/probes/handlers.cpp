#include "host/handlers.h"

#include <algorithm>

#include "base/text.h"
#include "checks/exec/probes/cpu_wait.h"
#include "checks/exec/probes/runners.h"
#include "clients/journal.h"

namespace watchdog::exec {
namespace {

constexpr std::size_t max_quoted_size = 300;

Result<RunResult> run_through_runtime(const RunRequest& request, Deadline deadline) {
  if (request.endpoint.kind == RuntimeKind::docker) return run_through_docker(request, deadline);
  if (request.endpoint.kind == RuntimeKind::containerd) {
    Result<RunResult> result = run_through_containerd(request, deadline);
    if (!result.failed_with(ErrorKind::unimplemented)) return result;
  }
  return run_through_cri(request, deadline);
}

Result<RunResult> run_canary(const RunRequest& request, Deadline deadline) {
  if (std::ranges::any_of(request.left_behind, is_alive)) return RunResult{.ending = Ending::withheld};
  CpuWait cpu_wait(request);
  // A handler that is late gets its worker killed, and with it every other job there.
  Result<RunResult> result = run_through_runtime(request, deadline.at_most(deadline.left() - 300ms));
  if (result && result->is_late() && cpu_wait.explains_delay()) result->overload = "it waits for CPU";
  return result;
}

Result<JournalErrors> read_exec_errors(const JournalRequest& request, Deadline deadline) {
  // Docker's journald log driver files a container's output under Docker's unit, by another transport.
  std::vector<std::string> matches{"_TRANSPORT=stdout"};
  for (const std::string& unit : request.units) matches.push_back("_SYSTEMD_UNIT=" + unit);
  const Duration now = monotonic_now();
  const Deadline reading = deadline.at_most(1s);
  JournalErrors found{.position = request.position};
  const Result<Done> done = read_journal(matches, [&](const JournalEntry& entry) {
    if (!entry.monotonic) return false;
    const auto position = static_cast<std::uint64_t>(entry.monotonic->count());
    const Duration age = std::max(Duration{}, now - *entry.monotonic);
    if (position <= request.position || age > request.window) return false;
    found.position = std::max(found.position, position);
    if (auto error = parse_exec_error(entry.field("MESSAGE")))
      found.errors.push_back({age, std::move(*error)});
    return found.errors.size() < max_logged_errors && !reading.passed();
  });
  if (!done) return Error{done.error().kind, done.error().message + ", so exec errors are not counted"};
  return found;
}

}  // namespace

void set_exit(RunResult& result, std::int64_t code, std::string_view output) {
  result.ending = code == 0 ? Ending::passed : Ending::failed;
  result.detail = cat("exit code ", code);
  result.output = shorten(trim(output), max_quoted_size);
}

Result<RunResult> not_started(const RunRequest& request, const Error& error) {
  if (error.kind == ErrorKind::timeout) {
    return RunResult{.ending = Ending::unreachable,
                     .latency = request.shim_timeout,
                     .detail = "the container's shim or its OCI runtime does not answer"};
  }
  if (error.kind == ErrorKind::not_found) return RunResult{.ending = Ending::not_running};
  if (error.kind != ErrorKind::failed) return without_command(error);
  for (const std::string_view phrase : {"container is in CONTAINER_", "cannot exec in a", "is not running",
                                        "is not created or running", "is paused", "is restarting"}) {
    if (contains(error.message, phrase)) return RunResult{.ending = Ending::not_running};
  }
  return RunResult{.ending = Ending::failed,
                   .detail = std::string(cause_without_command(error.message)),
                   .output = shorten(trim(error.message), max_quoted_size)};
}

Error without_command(const Error& error) {
  return {error.kind, cat("the exec call failed: ", cause_without_command(error.message))};
}

}  // namespace watchdog::exec

namespace watchdog {

void add_exec_handlers(Handlers& handlers) {
  handlers.add<exec::RunRequest>(exec::run_canary);
  handlers.add<exec::JournalRequest>(exec::read_exec_errors);
  handlers.add<exec::LeftoverRequest>(exec::find_leftovers);
}

}  // namespace watchdog
