#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>

#include "host/deadline.h"
#include "host/fd.h"

namespace watchdog {

struct UnixAddress {
  sockaddr_un address{};
  socklen_t size = 0;

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }
};

// A path that starts with '@' is abstract.
Result<UnixAddress> unix_address(const std::string& path);

// The socket is non-blocking. A full backlog ends as a timeout.
Result<Fd> connect_unix(const std::string& path, Deadline deadline);

// For non-blocking sockets. At the end of the stream, receive_some() returns nothing.
Result<Done> send_all(int socket, std::string_view data, Deadline deadline);
Result<std::string> receive_some(int socket, std::size_t limit, Deadline deadline);

}  // namespace watchdog
