#pragma once

#include <map>
#include <optional>

#include "base/json.h"
#include "daemon/event_loop.h"

namespace watchdog {

inline constexpr const char* control_socket_path = "/run/runtime-watchdog/control";

// Whether a service is running, also one whose socket and lock have been deleted. It never takes the lock,
// which would fail a start.
bool service_is_running();

// Holds the instance lock, and serves the commands. A client sends one line of JSON, and reads JSON until the
// socket closes.
class ControlSocket {
 public:
  // Called in each serve() until it gives the reply.
  using Reply = std::function<std::optional<Json>()>;
  using Answer = std::function<Reply(const Json& request, bool from_root)>;

  ControlSocket(EventLoop& loop, Answer answer) : loop_(loop), answer_(std::move(answer)) {}
  ControlSocket(ControlSocket&&) = delete;

  // Both do nothing while their file is in place, and otherwise make it again. lock() fails with
  // ErrorKind::unavailable if another service has the lock.
  Result<Done> lock();
  Result<Done> listen();
  // Answers whole requests, and drops clients that are finished or too slow.
  void serve(Time now);

 private:
  struct Client {
    BufferedSocket stream;
    bool root = false;
    Time deadline;
    Reply reply{};
    bool answered = false;
  };

  void accept();

  EventLoop& loop_;
  Answer answer_;
  Fd lock_;
  Fd listener_;
  EventSource source_;
  std::uint64_t last_client_ = 0;
  std::map<std::uint64_t, Client> clients_;
};

}  // namespace watchdog
