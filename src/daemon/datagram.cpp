#include "daemon/datagram.h"

#include <sys/socket.h>

#include "host/unix_socket.h"

namespace watchdog {

DatagramSender::DatagramSender(std::string path)
    : path_(std::move(path)), socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {}

bool DatagramSender::send(std::string_view message) const {
  const Result<UnixAddress> address = unix_address(path_);
  return address && sendto(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL, address->get(),
                           address->size) >= 0;
}

}  // namespace watchdog
