#pragma once

#include <string>

#include "host/deadline.h"
#include "host/fd.h"

namespace watchdog {

// The socket is non-blocking. A path that starts with '@' is abstract. A full backlog ends as a timeout.
Result<Fd> connect_unix(const std::string& path, Deadline deadline);

// For non-blocking sockets. At the end of the stream, receive_some() returns nothing.
Result<Done> send_all(int socket, std::string_view data, Deadline deadline);
Result<std::string> receive_some(int socket, std::size_t limit, Deadline deadline);

}  // namespace watchdog
