#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/time.h"
#include "host/fd.h"

struct sd_event;
struct sd_event_source;

namespace watchdog {

// Its callback is called for as long as it lives.
using EventSource = std::shared_ptr<sd_event_source>;

class EventLoop {
 public:
  using Callback = std::function<void()>;

  EventLoop();

  EventSource on_readable(int fd, Callback callback);
  EventSource on_signal(int signal, Callback callback);
  // Waits for an event, at most until `until`, and handles those that are ready. False if there was none.
  bool run_until(Time until);

 private:
  std::shared_ptr<sd_event> event_;
};

// A socket with buffers in both directions, so that no peer can make us wait.
class BufferedSocket {
 public:
  // `on_ready` should call transfer().
  BufferedSocket(EventLoop& loop, Fd socket, EventLoop::Callback on_ready)
      : socket_(std::move(socket)), source_(loop.on_readable(socket_.get(), std::move(on_ready))) {}

  // Sends and receives as much as is possible without waiting. False once the peer has gone.
  bool transfer();
  void send(std::string_view data);

  std::string& received() { return received_; }
  bool all_sent() const { return unsent_.empty(); }

 private:
  bool flush();

  Fd socket_;
  EventSource source_;
  std::string received_;
  std::string unsent_;
};

}  // namespace watchdog
