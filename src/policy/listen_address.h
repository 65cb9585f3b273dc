#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace watchdog {

struct Address {
  std::string ip;  // Empty for every interface.
  std::uint16_t port = 0;
};

// "127.0.0.1:9781", "[::1]:9781", "localhost:9781" or ":9781". Other names would need DNS.
Result<Address> parse_address(std::string_view text);

}  // namespace watchdog
