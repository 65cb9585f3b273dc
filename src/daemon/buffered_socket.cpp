#include "daemon/buffered_socket.h"

#include <sys/socket.h>

#include <array>

namespace watchdog {

BufferedSocket::BufferedSocket(EventLoop& loop, Fd socket, EventSource::Callback on_event)
    : socket_(std::move(socket)), source_(loop.on_readable(socket_.get(), std::move(on_event))) {}

bool BufferedSocket::pump() {
  std::array<char, 65536> buffer;
  const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) return false;
  if (size > 0) received_.append(buffer.data(), static_cast<std::size_t>(size));
  return flush();
}

void BufferedSocket::send(std::string_view data) {
  unsent_ += data;
  // A peer that has gone shows in the next pump().
  flush();
}

bool BufferedSocket::flush() {
  if (unsent_.empty()) return true;
  const ssize_t size = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size < 0 && errno != EAGAIN && errno != EINTR) return false;
  if (size > 0) unsent_.erase(0, static_cast<std::size_t>(size));
  if (unsent_.empty()) unsent_.shrink_to_fit();
  source_.want_write(!unsent_.empty());
  return true;
}

}  // namespace watchdog
