#pragma once

#include <map>
#include <optional>

#include "base/json.h"
#include "supervisor/buffered_socket.h"

namespace watchdog {

inline constexpr const char* control_socket_path = "/run/runtime-watchdog/control";

// Held by the service, and by a command that changes the state while there is no service. Fails with
// ErrorKind::unavailable if another process has it.
Result<Fd> take_instance_lock();

// Serves the commands. A client sends one line of JSON, and reads JSON until the socket closes.
class ControlSocket {
 public:
  // With no answer yet, it is asked again in the next tend().
  using Answer = std::function<std::optional<Json>(const Json& request, bool from_root)>;

  ControlSocket(EventLoop& loop, Answer answer) : loop_(loop), answer_(std::move(answer)) {}
  ControlSocket(const ControlSocket&) = delete;
  ControlSocket& operator=(const ControlSocket&) = delete;

  Result<Done> listen();
  // Answers whole requests, and drops clients that are finished or too slow.
  void tend(Time now);

 private:
  struct Client {
    std::unique_ptr<BufferedSocket> stream;
    bool root = false;
    bool answered = false;
    Time deadline;
  };

  void accept();
  void serve(Client& client);

  EventLoop& loop_;
  Answer answer_;
  Fd listener_;
  EventSource source_;
  std::uint64_t last_client_ = 0;
  std::map<std::uint64_t, Client> clients_;
};

}  // namespace watchdog
