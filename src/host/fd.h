#pragma once

#include <cerrno>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace watchdog {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// "WHAT: No such file or directory", with the kind that the number implies.
Error errno_error(std::string_view what, int number = errno);

}  // namespace watchdog
