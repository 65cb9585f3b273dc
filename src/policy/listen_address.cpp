#include "policy/listen_address.h"

#include <arpa/inet.h>

#include "base/text.h"

namespace watchdog {

Result<Address> parse_address(std::string_view text) {
  const Error malformed{
      ErrorKind::invalid,
      "write an IP address and a port, as in 127.0.0.1:9781 or [::1]:9781, or :9781 for every interface"};
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return malformed;
  const std::optional<std::int64_t> port = parse_integer(trim(text.substr(colon + 1)));
  if (!port) return malformed;
  if (*port < 1 || *port > 65535) return Error{ErrorKind::invalid, "the port is a number from 1 to 65535"};

  std::string ip(trim(text.substr(0, colon)));
  if (equal_ignoring_case(ip, "localhost")) ip = "127.0.0.1";
  const bool bracketed = ip.starts_with('[') && ip.ends_with(']');
  if (bracketed) ip = ip.substr(1, ip.size() - 2);
  in6_addr parsed{};
  if ((bracketed || !ip.empty()) && inet_pton(bracketed ? AF_INET6 : AF_INET, ip.c_str(), &parsed) != 1)
    return malformed;
  return Address{ip, static_cast<std::uint16_t>(*port)};
}

}  // namespace watchdog
