#include "checks/exec/probes/runners.h"

#include "base/text.h"

namespace watchdog::exec {
namespace {

constexpr std::size_t quoted_limit = 300;

}  // namespace

RunResult exited(std::int64_t code, std::string_view output) {
  return {.ending = code == 0 ? Ending::passed : Ending::failed,
          .detail = cat("exit code ", code),
          .output = shorten(trim(output), quoted_limit)};
}

RunResult unreachable(const RunRequest& request) {
  return {.ending = Ending::unreachable,
          .latency = request.shim_timeout,
          .detail = "the container's shim or its OCI runtime does not answer"};
}

RunResult refused_by_runtime(std::string_view message) {
  for (const std::string_view phrase : {"container is in CONTAINER_", "cannot exec in a", "is not running",
                                        "is not created or running", "is paused", "is restarting"}) {
    if (contains(message, phrase)) return {.ending = Ending::not_running};
  }
  return {.ending = Ending::failed,
          .detail = std::string(cause_without_command(message)),
          .output = shorten(trim(message), quoted_limit)};
}

Error without_command(const Error& error) {
  return {error.kind, cat("the exec call failed: ", cause_without_command(error.message))};
}

}  // namespace watchdog::exec
