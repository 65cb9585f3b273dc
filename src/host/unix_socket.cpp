#include "host/unix_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <thread>

#include "base/text.h"

namespace watchdog {
namespace {

// For a call that has just failed: waits until it is worth another try.
Result<Done> wait_to_retry(int socket, short event, Deadline deadline) {
  if (errno != EAGAIN && errno != EINTR) return errno_error("the connection failed");
  pollfd waited{socket, event, 0};
  if (poll(&waited, 1, deadline.left_ms()) == 0) return Error{ErrorKind::timeout, "no answer in time"};
  return Done{};
}

}  // namespace

Result<UnixAddress> unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    return Error{ErrorKind::local, cat("\"", path, "\" cannot be the path of a socket")};
  }
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  return UnixAddress{address, static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size())};
}

Result<Fd> connect_unix(const std::string& path, Deadline deadline) {
  const Result<UnixAddress> address = unix_address(path);
  if (!address) return address.error();
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) return errno_error(path);
  while (connect(fd.get(), address->get(), address->size) < 0) {
    if (errno != EAGAIN && errno != EINTR) return errno_error(path);
    if (deadline.passed()) return Error{ErrorKind::timeout, cat(path, " accepts no new connection")};
    // poll() cannot wait for room in a backlog.
    std::this_thread::sleep_for(deadline.at_most(100ms).left());
  }
  return fd;
}

Result<Done> send_all(int socket, std::string_view data, Deadline deadline) {
  while (!data.empty()) {
    const ssize_t sent = send(socket, data.data(), data.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      data.remove_prefix(static_cast<std::size_t>(sent));
    } else if (Result<Done> ready = wait_to_retry(socket, POLLOUT, deadline); !ready) {
      return ready;
    }
  }
  return Done{};
}

Result<std::string> receive_some(int socket, std::size_t limit, Deadline deadline) {
  std::string data(limit, '\0');
  for (;;) {
    if (const ssize_t size = recv(socket, data.data(), data.size(), 0); size >= 0) {
      data.resize(static_cast<std::size_t>(size));
      return data;
    }
    if (const Result<Done> ready = wait_to_retry(socket, POLLIN, deadline); !ready) return ready.error();
  }
}

}  // namespace watchdog
