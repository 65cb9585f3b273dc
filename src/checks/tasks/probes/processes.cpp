#include "checks/tasks/probes/processes.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "checks/tasks/probes/bundles.h"
#include "host/abandon.h"
#include "host/fd.h"
#include "host/proc.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t max_family = 1024;
constexpr Duration exit_wait = 2s;

// CRI-O moves conmon to a cgroup of its own among the pod's, which is named like a container's.
bool is_in_conmon_cgroup(int pid) {
  return base_name(read_systemd_cgroup(pid)).starts_with("crio-conmon-") &&
         read_namespace_pids(pid).size() == 1;
}

bool is_on_host(int pid) {
  return is_host_process(pid) || is_in_conmon_cgroup(pid);
}

// What runc and crun start is a copy of themselves or a hook. What a wrapper script starts is no hook.
// `runtime` is the program of the OCI runtime above this process, if there is one.
std::string find_hook(const ProcessStat& process, const std::string& runtime = "", int depth = 0) {
  constexpr int max_depth = 6;
  const Words words = read_words(process, "cmdline");
  const std::optional<OciCall> call = parse_oci_call(words);
  const bool is_runtime =
      call ? call->program == words[0] : process.name.starts_with("runc:[") || is_oci_init(words, runtime);
  if (!runtime.empty() && !is_runtime) return describe_process(process.id.pid);
  const std::string program = is_runtime && call ? call->program : runtime;
  if (depth == max_depth) return "";
  for (const ProcessStat& child : living_children(process.id.pid)) {
    if (std::string hook = find_hook(child, program, depth + 1); !hook.empty()) return hook;
  }
  return "";
}

// The peer of a socket whose send buffer is full. Borrowing the socket needs Linux 5.6, and changes nothing.
std::string slow_reader(int dockerd) {
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, dockerd, 0)));
  std::string reader;
  for (const int fd : list_fds(dockerd)) {
    if (!read_fd_link(dockerd, fd).starts_with("socket:")) continue;
    const Fd socket(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), fd, 0)));
    int unsent = 0;
    pollfd writable{socket.get(), POLLOUT, 0};
    if (!socket || ioctl(socket.get(), SIOCOUTQ, &unsent) != 0 || unsent == 0 || poll(&writable, 1, 0) != 0)
      continue;
    if (const Result<ProcessStat> client = peer_of(socket.get()))
      return cat("pid ", client->id.pid, " (", printable(client->name), ") to read what it has asked for");
    reader = "a remote client or a log server to read what it is sent";
  }
  return reader;
}

// Docker 20.10 copies in a child process, and later versions on a thread with a mount namespace of its own.
bool is_copying(int dockerd) {
  const std::string own = read_proc_link(dockerd, "ns/mnt");
  const auto is_copy_thread = [&](int thread) {
    const std::string other = read_proc_link(dockerd, cat("task/", thread, "/ns/mnt"));
    return !other.empty() && other != own;
  };
  const auto is_copy_process = [](const ProcessStat& child) {
    const Words words = read_words(child, "cmdline");
    return !words.empty() && (words[0] == "docker-tar" || words[0] == "docker-untar");
  };
  return std::ranges::any_of(list_threads(dockerd), is_copy_thread) ||
         std::ranges::any_of(living_children(dockerd), is_copy_process);
}

}  // namespace

bool is_trusted(int pid) {
  struct stat owner {};
  struct stat its_root {};
  struct stat host_root {};
  // Its root comes last: a container's may be a dead mount.
  return is_on_host(pid) && stat(proc_path(pid, "").c_str(), &owner) == 0 && owner.st_uid == 0 &&
         stat(proc_path(pid, "root").c_str(), &its_root) == 0 && stat("/proc/1/root", &host_root) == 0 &&
         its_root.st_dev == host_root.st_dev && its_root.st_ino == host_root.st_ino;
}

bool is_conmon_of(const ProcessStat& process, int crio) {
  const int pid = process.id.pid;
  return crio > 0 && process.name == "conmon" && (is_in_conmon_cgroup(pid) || is_helper_of(pid, crio)) &&
         is_trusted(pid);
}

bool is_helper_of(int pid, int owner) {
  const std::string cgroup = read_systemd_cgroup(pid);
  return !cgroup.empty() && cgroup == read_systemd_cgroup(owner) && is_on_host(pid);
}

Words read_words(const ProcessStat& process, std::string_view entry) {
  const std::string path = proc_path(process.id.pid, entry);
  const auto read = [path] { return read_or_empty(path); };
  Words words = split_at_nul(process.state == 'D' ? read_or_abandon(path, 250ms, read).value_or("") : read());
  std::erase(words, "");
  return words;
}

ProcessInfo inspect_process(const ProcessStat& process) {
  const int pid = process.id.pid;
  return {.id = process.id,
          .age = age_of(process),
          .state = process.state,
          .traced = is_traced(pid),
          .kill_pending = process.state == 'D' && has_signal(pid, "ShdPnd", SIGKILL),
          .description = describe_process(pid)};
}

std::optional<OciCall> as_oci_call(const ProcessStat& process, int caller) {
  std::optional<OciCall> call = parse_oci_call(read_words(process, "cmdline"));
  if (!call) return call;
  call->process = inspect_process(process);
  call->caller = caller;
  if (call->starts() || call->verb == "delete") call->hook = find_hook(process);
  if (call->verb != "start" || !call->hook.empty()) return call;
  // A startContainer hook runs under the container's first process, which `create` has left to the shim.
  const Result<ProcessStat> init = read_process_stat(read_bundle(call->bundle).init_pid);
  if (init && init->parent == process.parent && init->name.starts_with("runc:[")) {
    const std::vector<ProcessStat> hooks = living_children(init->id.pid);
    if (!hooks.empty()) call->hook = describe_process(hooks[0].id.pid);
  }
  return call;
}

bool is_exiting(int pid) {
  // A thread that has exited has no memory, and the kernel ends the others of its process with SIGKILL.
  const auto is_ending = [](int thread) {
    return read_status_field(thread, "VmSize").empty() || has_signal(thread, "SigPnd", SIGKILL);
  };
  return has_signal(pid, "ShdPnd", SIGKILL) ||
         (is_ending(pid) && std::ranges::all_of(list_threads(pid), is_ending));
}

std::vector<ProcessStat> living_children(int pid) {
  std::vector<ProcessStat> children;
  for (const int child : list_children(pid)) {
    const Result<ProcessStat> stat = read_process_stat(child);
    if (stat && stat->parent == pid && (stat->state != 'Z' || stat->threads > 1)) children.push_back(*stat);
  }
  return children;
}

std::vector<ProcessId> family_of(ProcessId process) {
  std::vector<ProcessId> family{process};
  for (std::size_t index = 0; index < family.size() && family.size() < max_family; ++index) {
    for (const ProcessStat& child : living_children(family[index].pid)) {
      if (is_helper_of(child.id.pid, process.pid)) family.push_back(child.id);
    }
  }
  return family;
}

Result<ProcessStat> peer_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return errno_error("SO_PEERCRED");
  return read_process_stat(peer.pid);
}

// dockerd holds a container's lock for the whole of a `docker cp`, and at its exit until the output is read.
// It does not say for whom, so this looks for the signs of both in /proc.
std::string docker_waits_for(int dockerd) {
  if (dockerd <= 0) return "";
  if (std::string reader = slow_reader(dockerd); !reader.empty()) return reader;
  return is_copying(dockerd) ? "a copy of files into or out of a container" : "";
}

Result<ActionReply> kill_helpers(const KillHelpersRequest& request, Deadline deadline) {
  std::vector<ProcessId> victims;
  for (const ProcessId process : request.processes) {
    if (!is_alive(process)) continue;
    if (!is_on_host(process.pid))
      return Error{ErrorKind::failed, cat("pid ", process.pid, " is not a process of the host")};
    if (!request.only_if_childless) {
      for (const ProcessId member : family_of(process)) victims.push_back(member);
    } else if (living_children(process.pid).empty()) {
      victims.push_back(process);
    } else {
      return Error{ErrorKind::failed, cat("pid ", process.pid, " has a living child")};
    }
  }
  std::vector<std::string> pids;
  for (const ProcessId process : victims) {
    if (is_traced(process.pid))
      return Error{ErrorKind::failed, cat("pid ", process.pid, " is under a debugger")};
  }
  for (const ProcessId process : victims) {
    const Result<Done> sent = send_signal(process, SIGKILL);
    if (!sent && !sent.failed_with(ErrorKind::not_found)) return sent.error();
    if (sent) pids.push_back(cat(process.pid));
  }
  const Deadline wait = deadline.at_most(exit_wait);
  for (const ProcessId process : victims) {
    if (wait_for_exit(process, wait)) continue;
    return Error{ErrorKind::failed, cat(describe_process(process.pid), ", and cannot be killed")};
  }
  return ActionReply{pids.empty() ? "it had already ended" : cat("killed pid ", join(pids, ", "))};
}

}  // namespace watchdog::tasks
