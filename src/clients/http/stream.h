#pragma once

#include <memory>

#include "clients/http/http.h"

namespace watchdog {

// A connection, plain or encrypted.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual Result<Done> send(std::string_view data, Deadline deadline) = 0;
  // Returns nothing at the end of the stream.
  virtual Result<std::string> receive(Deadline deadline) = 0;
};

Result<std::unique_ptr<Stream>> open_socket(const HttpServer& server, Duration batch_window,
                                            Deadline deadline);
Result<std::unique_ptr<Stream>> start_tls(std::unique_ptr<Stream> socket, const TlsSettings& settings,
                                          const std::string& host, Deadline deadline);

// The reply to a request that has been sent.
Result<HttpResponse> receive_reply(Stream& stream, const HttpRequest& request, Deadline deadline);

}  // namespace watchdog
