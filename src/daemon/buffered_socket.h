#pragma once

#include <string>

#include "daemon/event_loop.h"
#include "host/fd.h"

namespace watchdog {

// A socket with buffers on both sides, so that no peer can make us wait.
class BufferedSocket {
 public:
  // `on_event` is called when the socket is ready, and should call pump().
  BufferedSocket(EventLoop& loop, Fd socket, EventSource::Callback on_event);

  // Sends and receives what can be without waiting. False once the peer has gone.
  bool pump();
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
