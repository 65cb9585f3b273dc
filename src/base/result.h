#pragma once

#include <string>
#include <utility>
#include <variant>

namespace watchdog {

enum class ErrorKind {
  failed,         // The other side answered with an error that has no kind of its own.
  timeout,        // The other side did not answer in time.
  not_found,      // No such file, process, socket or object.
  refused,        // The connection was refused or dropped.
  unavailable,    // The other side answered that it is not ready.
  unimplemented,  // The other side answered that it has no such call.
  conflict,       // The object has changed since it was read.
  too_large,      // The reply or the file is over its limit.
  invalid,        // The reply or the file makes no sense.
  denied,         // We lack the permission.
  local,          // We could not try: no fds, no memory, no worker.
  stuck,          // The job blocked in the kernel past its deadline, now or last time.
};

struct Error {
  ErrorKind kind = ErrorKind::failed;
  std::string message;
};

inline Error invalid(std::string message) {
  return {ErrorKind::invalid, std::move(message)};
}

// Such an error says nothing about the thing probed, so its verdict is unknown.
inline bool could_not_probe(const Error& error) {
  return error.kind == ErrorKind::denied || error.kind == ErrorKind::local || error.kind == ErrorKind::stuck;
}

// The value of a Result that has nothing to return.
struct Done {};

template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : content_(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : content_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return content_.index() == 0; }
  T& operator*() { return std::get<0>(content_); }
  const T& operator*() const { return std::get<0>(content_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(content_); }
  bool failed_with(ErrorKind kind) const { return !*this && error().kind == kind; }
  T value_or(T fallback) const { return *this ? **this : std::move(fallback); }

 private:
  std::variant<T, Error> content_;
};

}  // namespace watchdog
