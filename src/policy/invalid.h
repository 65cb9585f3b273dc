#pragma once

#include "base/result.h"

namespace watchdog {

inline Error invalid(std::string message) {
  return {ErrorKind::invalid, std::move(message)};
}

}  // namespace watchdog
