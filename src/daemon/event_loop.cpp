#include "daemon/event_loop.h"

#include <sys/socket.h>
#include <systemd/sd-event.h>

#include <array>
#include <csignal>
#include <system_error>

#include "host/deadline.h"

namespace watchdog {
namespace {

void throw_on_error(int status) {
  if (status < 0) throw std::system_error(-status, std::generic_category(), "cannot set up the event loop");
}

// A copy is called, because the callback may destroy its own source.
template <class... Details>
int dispatch(sd_event_source* /*source*/, Details... /*details*/, void* callback) {
  const EventLoop::Callback copy = *static_cast<EventLoop::Callback*>(callback);
  copy();
  return 0;
}

// The deleter owns the callback, so the two live equally long.
EventSource with_callback(sd_event_source* source, EventLoop::Callback callback) {
  const auto owned = std::make_shared<EventLoop::Callback>(std::move(callback));
  sd_event_source_set_userdata(source, owned.get());
  return {source, [owned](sd_event_source* ended) { sd_event_source_disable_unref(ended); }};
}

}  // namespace

EventLoop::EventLoop() {
  sd_event* event = nullptr;
  throw_on_error(sd_event_new(&event));
  event_.reset(event, sd_event_unref);
}

EventSource EventLoop::on_readable(int fd, Callback callback) {
  sd_event_source* source = nullptr;
  throw_on_error(sd_event_add_io(event_.get(), &source, fd, EPOLLIN, dispatch<int, std::uint32_t>, nullptr));
  return with_callback(source, std::move(callback));
}

EventSource EventLoop::on_signal(int signal, Callback callback) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  sd_event_source* source = nullptr;
  throw_on_error(
      sd_event_add_signal(event_.get(), &source, signal, dispatch<const signalfd_siginfo*>, nullptr));
  return with_callback(source, std::move(callback));
}

bool EventLoop::run_until(Time until) {
  // Bounded, so that a flood of events cannot keep the engine from its next step.
  constexpr int max_events = 32;
  auto wait = static_cast<std::uint64_t>(std::max(until - boot_time_now(), Duration{}).count());
  int handled = 0;
  for (; handled < max_events && sd_event_run(event_.get(), wait) > 0; ++handled) wait = 0;
  return handled > 0;
}

bool BufferedSocket::transfer() {
  std::array<char, 65536> buffer;
  const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) return false;
  if (size > 0) received_.append(buffer.data(), static_cast<std::size_t>(size));
  return flush();
}

void BufferedSocket::send(std::string_view data) {
  unsent_ += data;
  flush();  // If the peer has gone, the next transfer() says so.
}

bool BufferedSocket::flush() {
  if (unsent_.empty()) return true;
  const ssize_t size = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size < 0 && errno != EAGAIN && errno != EINTR) return false;
  if (size > 0) unsent_.erase(0, static_cast<std::size_t>(size));
  if (unsent_.empty()) unsent_.shrink_to_fit();
  sd_event_source_set_io_events(source_.get(), unsent_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT);
  return true;
}

}  // namespace watchdog
