#include "daemon/control_socket.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "host/proc.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace {

constexpr std::size_t max_clients = 16;
constexpr std::size_t max_request_size = 4096;
// Every event costs a step of the engine, so other users get few connections, and few reads of a request.
constexpr Duration connection_cost = 200ms;
constexpr Duration max_burst = 50 * connection_cost;
constexpr int max_reads = 4;
constexpr Duration client_timeout = 10s;
constexpr const char* lock_path = "/run/runtime-watchdog/lock";

}  // namespace

bool service_is_running() {
  return std::ranges::any_of(list_pids(), [](int pid) {
    if (!read_process_name(pid).starts_with("runtime-watch")) return false;
    // Any user can choose a name, and open the lock with O_PATH.
    if (!read_status_field(pid, "Uid").starts_with("0\t0\t")) return false;
    // One in a container has a pid in each namespace, and watches another node.
    if (read_namespace_pids(pid).size() != 1) return false;
    // Other users can see only its command line.
    if (list_folder(proc_path(pid, "fd")).failed_with(ErrorKind::denied))
      return std::ranges::count(read_arguments(pid).value_or({}), "run") > 0;
    const auto is_lock = [pid](int fd) { return read_fd_link(pid, fd).starts_with(lock_path); };
    return std::ranges::any_of(list_fds(pid), is_lock);
  });
}

Result<Done> ControlSocket::lock() {
  struct stat status {};
  if (lock_ && fstat(lock_.get(), &status) == 0 && status.st_nlink > 0) return Done{};
  if (Result<Done> made = make_folder(std::string(run_folder), 0755); !made) return made;
  Fd file(open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) return errno_error(lock_path);
  if (flock(file.get(), LOCK_EX | LOCK_NB) < 0) {
    return errno == EWOULDBLOCK
               ? Error{ErrorKind::unavailable, "another runtime-watchdog is already running on this node"}
               : errno_error(lock_path);
  }
  lock_ = std::move(file);
  return Done{};
}

Result<Done> ControlSocket::listen() {
  const Result<Done> for_root = listen(for_root_);
  return for_root ? listen(for_anyone_) : for_root;
}

Result<Done> ControlSocket::listen(Listener& listener) {
  if (listener.socket && exists(listener.path)) return Done{};
  const Result<UnixAddress> address = unix_address(listener.path);
  listener.source = {};
  listener.socket = Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  unlink(listener.path);
  // Anyone may ask for the status; what changes something checks the peer.
  if (!listener.socket || bind(listener.socket.get(), address->get(), address->size) < 0 ||
      chmod(listener.path, listener.mode) < 0 || ::listen(listener.socket.get(), max_clients) < 0) {
    const Error error = errno_error(listener.path);
    listener.socket = Fd();
    return error;
  }
  watch(listener);
  return Done{};
}

void ControlSocket::watch(Listener& listener) {
  listener.source = loop_.on_readable(listener.socket.get(), [this, &listener] { accept(listener); });
}

Time ControlSocket::wake_time() const {
  return for_anyone_.socket && !for_anyone_.source ? spent_until_ - max_burst : Time::max();
}

void ControlSocket::accept(Listener& listener) {
  if (&listener == &for_anyone_) {
    const Time now = boot_time_now();
    spent_until_ = std::max(spent_until_, now) + connection_cost;
    if (spent_until_ > now + max_burst) listener.source = {};
  }
  Fd socket(accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!socket || getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) return;
  // Or else a byte sent out of band would wake us without counting as a read.
  constexpr int on = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_OOBINLINE, &on, sizeof on);
  if (clients_.size() == max_clients) {
    // Other users' idle connections must not lock root out.
    const auto oldest = std::ranges::find_if(clients_, [](const auto& entry) { return !entry.second.root; });
    if (oldest == clients_.end() && peer.uid != 0) return;
    clients_.erase(oldest == clients_.end() ? clients_.begin() : oldest);
  }
  const std::uint64_t id = ++last_client_;
  const auto on_ready = [this, id] {
    Client& client = clients_.at(id);
    const std::size_t before = client.stream.received().size();
    const bool open = client.stream.transfer();
    const std::size_t size = client.stream.received().size();
    if (size > before && !client.root) ++client.reads;
    if (!open || size > max_request_size || client.reads > max_reads) clients_.erase(id);
  };
  clients_.emplace(
      id, Client{{loop_, std::move(socket), on_ready}, peer.uid == 0, boot_time_now() + client_timeout});
}

void ControlSocket::serve(Time now) {
  if (now >= wake_time()) watch(for_anyone_);
  for (auto& [id, client] : clients_) {
    if (client.answered || !client.stream.received().ends_with('\n')) continue;
    if (!client.reply)
      client.reply = answer_(Json::parse(client.stream.received()).value_or({}), client.root);
    const std::optional<Json> reply = client.reply();
    if (reply) client.stream.send(reply->dump());
    client.answered = reply.has_value();
  }
  std::erase_if(clients_, [now](const auto& entry) {
    return now > entry.second.deadline || (entry.second.answered && entry.second.stream.all_sent());
  });
}

}  // namespace watchdog
