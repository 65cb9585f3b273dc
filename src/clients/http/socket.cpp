#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <future>
#include <thread>

#include "base/text.h"
#include "clients/http/stream.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace {

constexpr std::size_t read_size = std::size_t{16} * 1024;
constexpr int batch_size = 32 * 1024;
constexpr int max_pending_lookups = 8;

using Addresses = std::shared_ptr<addrinfo>;

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

class Socket final : public Stream {
 public:
  Socket(Fd fd, Duration batch_window) : fd_(std::move(fd)), batch_window_(batch_window) {}

  Result<Done> send(std::string_view data, Deadline deadline) override {
    drained_ = false;
    return send_all(fd_.get(), data, deadline);
  }
  Result<std::string> receive(Deadline deadline) override {
    // A peer that never pauses would never make us wait, and so never meet the deadline.
    if (deadline.passed()) return Error{ErrorKind::timeout, "the reply did not end in time"};
    if (drained_ && batch_window_ > 0s) wait_for_batch(deadline.at_most(batch_window_));
    Result<std::string> bytes = receive_some(fd_.get(), read_size, deadline);
    drained_ = bytes && bytes->size() < read_size;
    return bytes;
  }

 private:
  // The end of the stream ends the wait too, and so does a burst, which must not hold up the server.
  void wait_for_batch(Deadline deadline) const {
    set_option(fd_.get(), SOL_SOCKET, SO_RCVLOWAT, batch_size);
    pollfd waiting{.fd = fd_.get(), .events = POLLIN};
    poll(&waiting, 1, deadline.left_ms());
    set_option(fd_.get(), SOL_SOCKET, SO_RCVLOWAT, 1);
  }

  Fd fd_;
  Duration batch_window_;
  bool drained_ = false;  // The last call took all that had arrived.
};

Result<Addresses> look_up(const std::string& host, int port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (code == 0) return Addresses(found, freeaddrinfo);
  const std::string what = cat("resolve ", host);
  if (code == EAI_SYSTEM) return errno_error(what);
  ErrorKind kind = ErrorKind::not_found;
  if (code == EAI_AGAIN) kind = ErrorKind::timeout;
  if (code == EAI_MEMORY) kind = ErrorKind::local;
  return Error{kind, cat(what, ": ", gai_strerror(code))};
}

// getaddrinfo() cannot be interrupted, so it runs on a thread that we can walk away from.
Result<Addresses> resolve(const std::string& host, int port, Deadline deadline) {
  if (Result<Addresses> numeric = look_up(host, port, AI_NUMERICHOST)) return numeric;

  static std::atomic<int> pending;
  if (++pending > max_pending_lookups) {
    --pending;
    return Error{ErrorKind::timeout, cat("resolve ", host, ": earlier lookups have not returned")};
  }
  std::promise<Result<Addresses>> promise;
  std::future<Result<Addresses>> future = promise.get_future();
  try {
    std::thread([host, port, promise = std::move(promise)]() mutable {
      promise.set_value(look_up(host, port, 0));
      --pending;
    }).detach();
  } catch (const std::system_error& error) {
    --pending;
    return Error{ErrorKind::local, cat("resolve ", host, ": ", error.what())};
  }
  if (future.wait_for(deadline.left()) != std::future_status::ready) {
    return Error{ErrorKind::timeout, cat("resolve ", host, ": no answer in time")};
  }
  return future.get();
}

// A watch may be silent for minutes; without keepalives, a server that vanished looks the same.
void tune(int fd) {
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 3);
}

Result<Fd> connect_address(const addrinfo& address, const std::string& what, Deadline deadline) {
  Fd fd(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return Error{ErrorKind::local, errno_error(what).message};
  tune(fd.get());
  int failure = connect(fd.get(), address.ai_addr, address.ai_addrlen) == 0 ? 0 : errno;
  while (failure == EINPROGRESS || failure == EINTR) {
    pollfd waiting{.fd = fd.get(), .events = POLLOUT};
    const int ready = poll(&waiting, 1, deadline.left_ms());
    if (ready == 0) return Error{ErrorKind::timeout, cat(what, ": no answer in time")};
    socklen_t size = sizeof failure;
    if (ready < 0 || getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &failure, &size) < 0) failure = errno;
  }
  if (failure == 0) return fd;
  Error error = errno_error(what, failure);
  if (failure == ENETUNREACH || failure == EHOSTUNREACH) error.kind = ErrorKind::refused;
  return error;
}

Result<Fd> connect_tcp(const std::string& host, int port, Deadline deadline) {
  const std::string what = cat("connect to ", host, " port ", port);
  if (port < 1 || port > 65535) return Error{ErrorKind::local, cat(what, ": no such port")};
  const Result<Addresses> addresses = resolve(host, port, deadline);
  if (!addresses) return addresses.error();
  for (const addrinfo* address = addresses->get();; address = address->ai_next) {
    if (address->ai_next == nullptr) return connect_address(*address, what, deadline);
    // An address that swallows packets must leave time for the next.
    const Deadline share = deadline.at_most(std::min<Duration>(deadline.left() / 2, 5s));
    if (Result<Fd> fd = connect_address(*address, what, share)) return fd;
  }
}

}  // namespace

Result<std::unique_ptr<Stream>> open_socket(const HttpServer& server, Duration batch_window,
                                            Deadline deadline) {
  Result<Fd> fd = server.socket.empty() ? connect_tcp(server.host, server.port, deadline)
                                        : connect_unix(server.socket, deadline);
  if (!fd) return fd.error();
  return std::unique_ptr<Stream>(std::make_unique<Socket>(std::move(*fd), batch_window));
}

}  // namespace watchdog
