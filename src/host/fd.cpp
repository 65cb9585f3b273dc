#include "host/fd.h"

#include <unistd.h>

#include <system_error>

#include "base/text.h"

namespace watchdog {
namespace {

ErrorKind kind_of(int number) {
  switch (number) {
    case ENOENT:
    case ENOTDIR:
    case ESRCH:
      return ErrorKind::not_found;
    case ECONNREFUSED:
    case ECONNRESET:
    case EPIPE:
      return ErrorKind::refused;
    case ETIMEDOUT:
      return ErrorKind::timeout;
    case EACCES:
    case EPERM:
      return ErrorKind::denied;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOBUFS:
    case EAGAIN:
      return ErrorKind::local;
    default:
      return ErrorKind::failed;
  }
}

}  // namespace

Fd::~Fd() {
  // Callers read errno after a temporary Fd has gone.
  const int saved = errno;
  if (fd_ >= 0) close(fd_);
  errno = saved;
}

Error errno_error(std::string_view what, int number) {
  return {kind_of(number), cat(what, ": ", std::generic_category().message(number))};
}

}  // namespace watchdog
