#include "daemon/event_loop.h"

#include <systemd/sd-event.h>

#include <csignal>
#include <system_error>

#include "host/deadline.h"

namespace watchdog {
namespace {

void must(int status, const char* what) {
  if (status < 0) throw std::system_error(-status, std::generic_category(), what);
}

// A copy is called, because the callback may destroy its own source.
template <class... Details>
int call(sd_event_source* /*source*/, Details... /*details*/, void* callback) {
  const EventSource::Callback copy = *static_cast<EventSource::Callback*>(callback);
  copy();
  return 0;
}

}  // namespace

void EventSource::want_write(bool wanted) {
  sd_event_source_set_io_events(source_.get(), wanted ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

EventLoop::EventLoop() : event_(nullptr, sd_event_unref) {
  sd_event* event = nullptr;
  must(sd_event_new(&event), "cannot create an event loop");
  event_.reset(event);
}

EventSource EventLoop::on_readable(int fd, EventSource::Callback callback) {
  EventSource result;
  result.callback_ = std::make_unique<EventSource::Callback>(std::move(callback));
  sd_event_source* source = nullptr;
  must(sd_event_add_io(event_.get(), &source, fd, EPOLLIN, call<int, std::uint32_t>, result.callback_.get()),
       "cannot watch a socket");
  result.source_ = {source, sd_event_source_disable_unref};
  return result;
}

EventSource EventLoop::on_signal(int signal, EventSource::Callback callback) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  EventSource result;
  result.callback_ = std::make_unique<EventSource::Callback>(std::move(callback));
  sd_event_source* source = nullptr;
  must(sd_event_add_signal(event_.get(), &source, signal, call<const signalfd_siginfo*>,
                           result.callback_.get()),
       "cannot watch a signal");
  result.source_ = {source, sd_event_source_disable_unref};
  return result;
}

bool EventLoop::run_until(Time until) {
  // Bounded, so that a flood of events cannot keep the engine from its next step.
  constexpr int max_events = 32;
  auto wait = static_cast<std::uint64_t>(std::max(until - boot_time_now(), Duration{}).count());
  int handled = 0;
  for (; handled < max_events && sd_event_run(event_.get(), wait) > 0; ++handled) wait = 0;
  return handled > 0;
}

}  // namespace watchdog
