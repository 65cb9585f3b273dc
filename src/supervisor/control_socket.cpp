#include "supervisor/control_socket.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "host/file.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace {

constexpr std::size_t most_clients = 16;
constexpr std::size_t longest_request = 1024;
constexpr Duration client_lifetime = 10s;

}  // namespace

Result<Fd> take_instance_lock() {
  if (const Result<Done> made = make_folder(std::string(run_folder), 0755); !made) return made.error();
  const std::string path = cat(run_folder, "/lock");
  Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) return errno_error(path);
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  return errno == EWOULDBLOCK
             ? Error{ErrorKind::unavailable, "another runtime-watchdog is already running on this node"}
             : errno_error(path);
}

Result<Done> ControlSocket::listen() {
  const Result<UnixAddress> address = unix_address(control_socket_path);
  listener_ = Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  unlink(control_socket_path);
  // Anyone may ask for the status; what changes something checks the peer.
  if (!listener_ || bind(listener_.get(), address->get(), address->size) < 0 ||
      chmod(control_socket_path, 0666) < 0 || ::listen(listener_.get(), most_clients) < 0) {
    return errno_error(control_socket_path);
  }
  source_ = loop_.on_readable(listener_.get(), [this] { accept(); });
  return Done{};
}

void ControlSocket::accept() {
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!socket || getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) return;
  if (clients_.size() == most_clients) {
    // Other users' idle connections must not lock root out.
    const auto oldest =
        std::find_if(clients_.begin(), clients_.end(), [](const auto& entry) { return !entry.second.root; });
    if (oldest == clients_.end() && peer.uid != 0) return;
    clients_.erase(oldest == clients_.end() ? clients_.begin() : oldest);
  }
  const std::uint64_t id = ++last_client_;
  const auto on_event = [this, id] {
    BufferedSocket& stream = *clients_.at(id).stream;
    if (!stream.pump() || stream.received().size() > longest_request) clients_.erase(id);
  };
  clients_[id] = {std::make_unique<BufferedSocket>(loop_, std::move(socket), on_event), peer.uid == 0, false,
                  boot_time_now() + client_lifetime};
}

void ControlSocket::serve(Client& client) {
  if (client.answered || !client.stream->received().ends_with('\n')) return;
  const std::optional<Json> reply = answer_(Json::parse(client.stream->received()).value_or({}), client.root);
  if (!reply) return;
  client.stream->send(reply->dump());
  client.answered = true;
}

void ControlSocket::tend(Time now) {
  for (auto& [id, client] : clients_) serve(client);
  std::erase_if(clients_, [now](const auto& entry) {
    return now > entry.second.deadline || (entry.second.answered && entry.second.stream->all_sent());
  });
}

}  // namespace watchdog
