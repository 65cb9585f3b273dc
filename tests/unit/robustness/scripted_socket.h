#pragma once

#include <sys/socket.h>

#include <array>
#include <functional>
#include <stdexcept>
#include <thread>

#include "../resources/scratch.h"
#include "host/unix_socket.h"

namespace watchdog {

// The server's end of a connection. Each call returns false once the client has left.
class Peer {
 public:
  explicit Peer(Fd socket) : socket_(std::move(socket)) {}

  bool send(std::string_view data) {
    receive(MSG_DONTWAIT);
    return static_cast<bool>(send_all(socket_.get(), data, Deadline(0s)));
  }
  bool receive(int flags = 0) {
    std::array<char, 4096> buffer;
    const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), flags);
    if (size > 0) received.append(buffer.data(), static_cast<std::size_t>(size));
    return size > 0;
  }

  std::string received;

 private:
  Fd socket_;
};

// A Unix socket that takes one connection, waits for a request that holds `cue`, and then follows a script.
class ScriptedSocket {
 public:
  using Script = std::function<void(Peer&)>;

  ScriptedSocket(Script script, std::string cue) {
    const Result<UnixAddress> address = unix_address(path());
    if (!address || bind(listener_.get(), address->get(), address->size) < 0 ||
        listen(listener_.get(), 1) < 0)
      throw std::runtime_error("cannot listen on " + path());
    thread_ = std::thread([this, script = std::move(script), cue = std::move(cue)] { serve(script, cue); });
  }
  ~ScriptedSocket() {
    shutdown(listener_.get(), SHUT_RDWR);
    thread_.join();
  }

  std::string path() const { return folder_.path() + "/socket"; }

 private:
  void serve(const Script& script, const std::string& cue) {
    Fd socket(accept(listener_.get(), nullptr, nullptr));
    // A client that neither reads nor leaves must fail its test, not hang it.
    const timeval timeout{.tv_sec = 60};
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
      setsockopt(socket.get(), SOL_SOCKET, option, &timeout, sizeof timeout);
    Peer peer(std::move(socket));
    while (peer.received.find(cue) == std::string::npos) {
      if (!peer.receive()) return;
    }
    script(peer);
    while (peer.receive()) continue;
  }

  Scratch folder_;
  Fd listener_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::thread thread_;
};

}  // namespace watchdog
