// The actions on one process: dump and kill.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "actions/actions.h"
#include "base/text.h"
#include "host/fd.h"
#include "host/proc.h"

namespace watchdog {
namespace {

constexpr std::size_t max_threads = 2000;
constexpr std::size_t max_goroutine_bytes = 2 * mebibyte;

// Threads with the same stack are listed once.
std::string kernel_stacks(int pid, Deadline deadline) {
  std::map<std::string, std::size_t> stacks;
  std::size_t seen = 0;
  for (const int thread : list_threads(pid)) {
    if (deadline.passed() || ++seen > max_threads) break;
    ++stacks[cat("state ", parse_process_stat(read_proc(pid, thread, "stat")).value_or({}).state,
                 ", waiting in ", read_proc(pid, thread, "wchan"), "\n", read_proc(pid, thread, "stack"))];
  }
  std::string text;
  for (const auto& [stack, count] : stacks) text += cat(count_of(count, "thread"), " in ", stack, "\n");
  return text;
}

// A program that does not catch SIGUSR1 dies of it, and a stopped one could not answer.
std::string why_no_signal(int pid) {
  if (!has_signal(pid, "SigCgt", SIGUSR1)) return "it does not catch SIGUSR1";
  if (is_traced(pid)) return "it is under a debugger";
  return read_process_stat(pid).value_or({}).state == 'T' ? "it is stopped" : "";
}

// Anyone can plant a file in /tmp, so only a plain file of root's that was written just now is taken.
std::string take_new_file(const std::string& folder, const std::string& prefix, WallTime since) {
  for (const std::string& name : list_folder(folder).value_or({})) {
    if (!name.starts_with(prefix)) continue;
    const Fd file(open(cat(folder, "/", name).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (!file || fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != 0 ||
        status.st_nlink != 1)
      continue;
    if (WallTime(std::chrono::seconds(status.st_mtim.tv_sec)) < since - 2s) continue;
    std::string text(std::min(static_cast<std::size_t>(status.st_size), max_goroutine_bytes), '\0');
    text.resize(static_cast<std::size_t>(std::max<ssize_t>(read(file.get(), text.data(), text.size()), 0)));
    return text;
  }
  return "";
}

Result<std::string> goroutines(const DumpRequest& request, Deadline deadline) {
  const int pid = request.process.pid;
  if (std::string why = why_no_signal(pid); !why.empty()) return Error{ErrorKind::failed, std::move(why)};
  const bool docker = request.goroutines == GoroutineDump::docker;
  const std::string own_folder =
      docker ? request.directory : read_environment_variable(pid, "TMPDIR").value_or("/tmp");
  const std::string folder = proc_path(pid, "root" + own_folder);
  const std::string prefix = docker ? "goroutine-stacks-"
                             : request.goroutines == GoroutineDump::crio
                                 ? "crio-goroutine-stacks-"
                                 : cat("containerd.", pid, ".stacks.log");
  const WallTime asked = wall_time_now();
  if (const Result<Done> sent = send_signal(request.process, SIGUSR1); !sent) return sent.error();
  std::string text;
  do {
    std::this_thread::sleep_for(deadline.at_most(100ms).left());
    if (request.goroutines == GoroutineDump::own_log)
      return Error{ErrorKind::failed, "it writes them to the runtime's log"};
    text = take_new_file(folder, prefix, asked);
  } while (text.empty() && !deadline.passed());
  if (text.empty()) return Error{ErrorKind::timeout, "it wrote none in time"};
  return text;
}

}  // namespace

Result<ActionReply> dump(const DumpRequest& request, Deadline deadline) {
  const int pid = request.process.pid;
  if (!is_alive(request.process)) return Error{ErrorKind::not_found, cat("pid ", pid, " is gone")};
  ActionReply reply{.detail = describe_process(pid) + "; saved its kernel stacks"};
  reply.attachment = cat("== Status ==\n", read_proc(pid, "status"), "\n== Kernel stacks ==\n",
                         kernel_stacks(pid, deadline));
  if (request.goroutines == GoroutineDump::none) return reply;
  if (const Result<std::string> text = goroutines(request, deadline.at_most(deadline.left() * 9 / 10))) {
    reply.detail += " and its goroutines";
    reply.attachment += cat("== Goroutines ==\n", *text);
  } else {
    reply.detail += cat(", but no goroutines: ", text.error().message);
  }
  return reply;
}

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
