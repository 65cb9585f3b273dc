#pragma once

#include "checks/exec/requests.h"
#include "host/deadline.h"

namespace watchdog::exec {

// How much of a command's output is held. The rest is read and dropped.
inline constexpr std::size_t output_limit = std::size_t{64} * 1024;

inline constexpr std::string_view invisible_leak =
    "the command's processes cannot be seen from the host, as in a VM, so they may still be running";

// An error means that we could not try. Whatever happened to the command is in the result.
// ErrorKind::unimplemented, with nothing started, if the socket has no task API.
Result<RunResult> run_through_containerd(const RunRequest& request, Deadline deadline);
Result<RunResult> run_through_cri(const RunRequest& request, Deadline deadline);
Result<RunResult> run_through_docker(const RunRequest& request, Deadline deadline);

Result<LeftoverScan> find_leftovers(const LeftoverRequest& request, Deadline deadline);

void set_exit(RunResult& result, std::int64_t code, std::string_view output);
// What an error means for the check when the runtime did not get as far as starting the command.
Result<RunResult> not_started(const RunRequest& request, const Error& error);
// The error of a call that carried the command, which it may quote.
Error without_command(const Error& error);

}  // namespace watchdog::exec
