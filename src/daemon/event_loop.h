#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/time.h"

struct sd_event;
struct sd_event_source;

namespace watchdog {

// Runs a callback when its file descriptor is ready or its signal has come, for as long as it lives.
class EventSource {
 public:
  using Callback = std::function<void()>;

  // For a file descriptor: whether to be called when it can be written, and not only when it can be read.
  void want_write(bool wanted);

 private:
  friend class EventLoop;

  std::unique_ptr<Callback> callback_;
  std::unique_ptr<sd_event_source, sd_event_source* (*)(sd_event_source*)> source_{nullptr, nullptr};
};

class EventLoop {
 public:
  EventLoop();

  EventSource on_readable(int fd, EventSource::Callback callback);
  EventSource on_signal(int signal, EventSource::Callback callback);
  // Waits for the first event, at most until `until`, and handles those that are ready. False if there was
  // none.
  bool run_until(Time until);

 private:
  std::unique_ptr<sd_event, sd_event* (*)(sd_event*)> event_;
};

}  // namespace watchdog
