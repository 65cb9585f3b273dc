#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/result.h"
#include "host/deadline.h"

namespace watchdog {

struct TlsSettings {
  std::string ca_pem;           // Empty for the system's roots.
  std::string certificate_pem;  // The client's chain.
  std::string key_pem;
  std::string server_name;  // Empty for the host.
  bool verify = true;
};

// Either a Unix socket, or a host and a port.
struct HttpServer {
  std::string socket{};
  std::string host{};
  int port = 0;
  bool tls = false;
  TlsSettings tls_settings{};
};

struct HttpRequest {
  std::string method = "GET";
  std::string target{};
  std::map<std::string, std::string> headers{};
  std::string body{};
  std::size_t body_limit = std::size_t{16} * 1024 * 1024;
  // If set, the body of a 101 or 2xx reply goes here piece by piece, with no limit, until it returns false.
  std::function<bool(std::string_view)> on_body{};
  // Over TCP, pieces that follow each other closely may wait this long, so that one wake-up takes them all.
  Duration batch_window{};
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  // Names in lower case.
  std::string body;
};

// One request on one new connection. Any status is a success. The deadline covers all of it, DNS included.
Result<HttpResponse> http_request(const HttpServer& server, const HttpRequest& request, Deadline deadline);

}  // namespace watchdog
