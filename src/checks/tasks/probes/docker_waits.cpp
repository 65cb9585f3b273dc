// dockerd holds a container's lock for the whole of a `docker cp`, and at its exit until the output is read.
// It does not say for whom, so this looks for the signs of both in /proc.
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "checks/tasks/probes/culprits.h"
#include "checks/tasks/probes/record_store.h"
#include "host/fd.h"
#include "host/file.h"

namespace watchdog::tasks {
namespace {

std::vector<std::string> entries_of(int pid, std::string_view folder) {
  return list_folder(proc_path(pid, folder)).value_or({});
}

// The peer of a socket whose send buffer is full. Borrowing the socket needs Linux 5.6, and changes nothing.
std::string slow_reader(int dockerd) {
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, dockerd, 0)));
  std::string reader;
  for (const std::string& fd : entries_of(dockerd, "fd")) {
    if (!read_proc_link(dockerd, cat("fd/", fd)).starts_with("socket:")) continue;
    const Fd socket(
        static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), parse_integer(fd).value_or(-1), 0)));
    int unsent = 0;
    pollfd writable{socket.get(), POLLOUT, 0};
    if (!socket || ioctl(socket.get(), SIOCOUTQ, &unsent) != 0 || unsent == 0 || poll(&writable, 1, 0) != 0)
      continue;
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
      if (const Result<ProcessStat> client = read_process_stat(peer.pid))
        return cat("pid ", peer.pid, " (", printable(client->name), ") to read what it has asked for");
    }
    reader = "a remote client or a log server to read what it is sent";
  }
  return reader;
}

// Docker 20.10 copies in a child process, and later versions on a thread with a mount namespace of its own.
bool is_copying(int dockerd) {
  const std::string own = read_proc_link(dockerd, "ns/mnt");
  const auto is_copy_thread = [&](const std::string& thread) {
    const std::string other = read_proc_link(dockerd, cat("task/", thread, "/ns/mnt"));
    return !other.empty() && other != own;
  };
  const auto is_copy_process = [](const ProcessStat& child) {
    const Words words = read_words(child, "cmdline");
    return !words.empty() && (words[0] == "docker-tar" || words[0] == "docker-untar");
  };
  return std::ranges::any_of(entries_of(dockerd, "task"), is_copy_thread) ||
         std::ranges::any_of(living_children(dockerd), is_copy_process);
}

}  // namespace

std::string docker_waits_for(int dockerd) {
  if (dockerd <= 0) return "";
  if (std::string reader = slow_reader(dockerd); !reader.empty()) return reader;
  return is_copying(dockerd) ? "a copy of files into or out of a container" : "";
}

}  // namespace watchdog::tasks
