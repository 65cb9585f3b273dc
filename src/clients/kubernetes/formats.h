#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"

// The small text formats around the Kubernetes API.
namespace watchdog::kubernetes {

std::optional<WallTime> parse_timestamp(std::string_view text);  // RFC 3339
std::optional<WallTime> parse_http_date(std::string_view text);

std::optional<std::string> decode_base64(std::string_view text);  // White space is skipped.
std::string encode_base64(std::string_view bytes);

// For one segment of a path, or one value of a query.
std::string escape_url(std::string_view text);

// Whether a Go client with this NO_PROXY connects to the server directly. An IPv6 network matches nothing.
bool bypasses_proxy(std::string_view host, int port, std::string_view no_proxy);

struct Certificate {
  std::string common_name;
  WallTime not_before;
  WallTime not_after;
};

std::optional<Certificate> parse_certificate(std::string_view pem);  // The first one.

}  // namespace watchdog::kubernetes
