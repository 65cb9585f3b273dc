#pragma once

#include "checks/exec/requests.h"
#include "host/deadline.h"

namespace watchdog::exec {

// How much of a command's output is held. The rest is read and dropped.
inline constexpr std::size_t output_limit = std::size_t{64} * 1024;

inline constexpr std::string_view out_of_sight =
    "the command's processes cannot be seen from the host, as in a VM, so they may still be running";

// An error means that we could not try. Whatever happened to the command is in the result.
Result<RunResult> run_through_cri(const RunRequest& request, Deadline deadline);
Result<RunResult> run_through_docker(const RunRequest& request, Deadline deadline);

// What both make of a runtime's answers.
RunResult exited(std::int64_t code, std::string_view output);
RunResult unreachable(const RunRequest& request);
RunResult refused_by_runtime(std::string_view message);
// For the error of a call that carried the command.
Error without_command(const Error& error);

}  // namespace watchdog::exec
