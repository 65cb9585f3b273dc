#include <csignal>

#include "actions/actions.h"
#include "base/text.h"
#include "host/process.h"

namespace watchdog {

Result<ActionReply> kill_process(const KillRequest& request, Deadline deadline) {
  const int pid = request.process.pid;
  if (is_traced(pid))
    return Error{ErrorKind::failed, cat("pid ", pid, " is under a debugger, and is left alone")};
  const std::string name = read_process_stat(pid).value_or({}).name;
  if (const Result<Done> sent = send_signal(request.process, SIGKILL); !sent) return sent.error();
  if (!wait_for_exit(request.process, deadline.at_most(5s))) {
    return Error{ErrorKind::failed, cat(describe_process(pid), ", and cannot be killed")};
  }
  return ActionReply{cat("killed pid ", pid, " (", name, ")")};
}

}  // namespace watchdog
