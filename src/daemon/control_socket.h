#pragma once

#include <sys/types.h>

#include <map>
#include <optional>

#include "base/json.h"
#include "daemon/event_loop.h"

namespace watchdog {

inline constexpr const char* control_socket_path = "/run/runtime-watchdog/control";
// The same for root alone, so that other users can be slowed down without delaying root.
inline constexpr const char* root_socket_path = "/run/runtime-watchdog/control-root";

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
  // When serve() has to be called again, because other users have been made to wait.
  Time wake_time() const;

 private:
  struct Client {
    BufferedSocket stream;
    bool root = false;
    Time deadline;
    Reply reply{};
    bool answered = false;
    int reads = 0;
  };

  struct Listener {
    const char* path;
    mode_t mode;
    Fd socket{};
    EventSource source{};  // Empty while other users are made to wait.
  };

  Result<Done> listen(Listener& listener);
  void watch(Listener& listener);
  void accept(Listener& listener);

  EventLoop& loop_;
  Answer answer_;
  Fd lock_;
  Listener for_anyone_{control_socket_path, 0666};
  Listener for_root_{root_socket_path, 0600};
  Time spent_until_;  // Each connection of another user moves it on.
  std::uint64_t last_client_ = 0;
  std::map<std::uint64_t, Client> clients_;
};

}  // namespace watchdog
