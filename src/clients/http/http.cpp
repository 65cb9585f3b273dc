#include "clients/http/http.h"

#include <boost/beast/http/basic_parser.hpp>
#include <limits>

#include "base/text.h"
#include "clients/http/stream.h"

namespace watchdog {
namespace {

namespace http = boost::beast::http;
using BeastError = boost::beast::error_code;
using BeastText = boost::beast::string_view;

constexpr std::uint32_t header_limit = 64 * 1024;
constexpr int switching_protocols = 101;

// Beast does the framing; this keeps or forwards what it finds.
class ReplyParser final : public http::basic_parser<false> {
 public:
  explicit ReplyParser(const HttpRequest& request) : request_(request) {
    header_limit(watchdog::header_limit);
    body_limit(std::numeric_limits<std::uint64_t>::max());
    skip(request.method == "HEAD");
  }

  HttpResponse response;
  bool stopped = false;  // By on_body.

  // Beast 1.74 fails an assertion if it is given just four bytes of an empty chunked body.
  bool can_take(std::string_view bytes) const {
    const bool at_first_chunk = is_header_done() && chunked() && !has_chunk_;
    return !bytes.empty() && !(at_first_chunk && bytes.size() == 4 && bytes.starts_with("0\r\n"));
  }

 private:
  void on_request_impl(http::verb, BeastText, BeastText, int, BeastError&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, BeastError&) override {}
  void on_chunk_header_impl(std::uint64_t, BeastText, BeastError&) override { has_chunk_ = true; }
  void on_finish_impl(BeastError&) override {}

  void on_response_impl(int status, BeastText, int, BeastError& error) override {
    if (status < 100) error = http::error::bad_status;
    response.status = status;
  }

  void on_field_impl(http::field, BeastText name, BeastText value, BeastError& error) override {
    // Beast's own limit is on what it has been given at once.
    header_size_ += name.size() + value.size();
    if (header_size_ > watchdog::header_limit) error = http::error::header_limit;
    std::string& known = response.headers[lower_case({name.data(), name.size()})];
    if (!known.empty()) known += ", ";
    known.append(value.data(), value.size());
  }

  void on_header_impl(BeastError& error) override {
    if (streams() || request_.method == "HEAD") return;
    if (content_length().value_or(0) > request_.body_limit) error = http::error::body_limit;
  }

  std::size_t on_body_impl(BeastText piece, BeastError& error) override {
    if (streams()) {
      if (!piece.empty()) stopped = !request_.on_body({piece.data(), piece.size()});
    } else if (piece.size() > request_.body_limit - response.body.size()) {
      error = http::error::body_limit;
    } else {
      response.body.append(piece.data(), piece.size());
    }
    return piece.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t, BeastText piece, BeastError& error) override {
    return on_body_impl(piece, error);
  }

  bool streams() const { return request_.on_body && response.status / 100 == 2; }

  const HttpRequest& request_;
  std::size_t header_size_ = 0;
  bool has_chunk_ = false;
};

std::string host_header(const HttpServer& server) {
  if (server.host.empty()) return "localhost";
  return contains(server.host, ":") ? cat('[', server.host, "]:", server.port)
                                    : cat(server.host, ':', server.port);
}

// Targets and tokens come from outside, and must not be able to add a line.
Result<std::string> serialize(const HttpServer& server, const HttpRequest& request) {
  const auto is_line = [](std::string_view text) {
    return text.find_first_of(std::string_view("\r\n\0", 3)) == std::string_view::npos;
  };
  const auto is_word = [&](std::string_view text) {
    return !text.empty() && is_line(text) && !contains(text, " ");
  };
  if (!is_word(request.method) || !is_word(request.target)) {
    return Error{ErrorKind::local, cat("\"", printable(request.target), "\" is not a valid HTTP target")};
  }
  std::map<std::string, std::string> headers{
      {"host", host_header(server)}, {"connection", "close"}, {"user-agent", "runtime-watchdog"}};
  for (const auto& [name, value] : request.headers) headers[lower_case(name)] = value;
  if (!request.body.empty() || (request.method != "GET" && request.method != "HEAD")) {
    headers["content-length"] = std::to_string(request.body.size());
  }
  std::string text = cat(request.method, ' ', request.target, " HTTP/1.1\r\n");
  for (const auto& [name, value] : headers) {
    if (!is_word(name) || !is_line(value)) {
      return Error{ErrorKind::local, cat("the HTTP header ", printable(name), " holds a control character")};
    }
    text += cat(name, ": ", value, "\r\n");
  }
  return cat(text, "\r\n", request.body);
}

Error describe(const BeastError& error, const HttpRequest& request) {
  const auto over = [](std::string_view part, std::size_t limit) {
    return Error{ErrorKind::too_large,
                 cat(part, " is over ", format_bytes(static_cast<std::int64_t>(limit)))};
  };
  if (error == http::error::body_limit) return over("the reply", request.body_limit);
  if (error == http::error::header_limit) return over("the reply's header", header_limit);
  if (error == http::error::partial_message) {
    return {ErrorKind::refused, "the connection was closed before the reply was complete"};
  }
  return {ErrorKind::invalid, cat("the reply is not valid HTTP: ", error.message())};
}

// Beast judges a header only when all of it is there, and another protocol may never get that far.
bool may_be_http(std::string_view start) {
  return std::string_view("HTTP/").starts_with(start.substr(0, 5));
}

// `pending` holds what was received and not yet parsed, before and after.
Result<HttpResponse> read_reply(Stream& stream, std::string& pending, const HttpRequest& request,
                                Deadline deadline) {
  ReplyParser parser(request);
  std::size_t parsed = 0;
  while (!parser.is_done() && !parser.stopped) {
    BeastError error = http::error::need_more;
    if (parser.response.status == 0 && !may_be_http(pending)) {
      error = http::error::bad_version;
    } else if (parser.can_take(std::string_view(pending).substr(parsed))) {
      parsed += parser.put(boost::asio::const_buffer(&pending[parsed], pending.size() - parsed), error);
    }
    if (error == http::error::need_more) {
      pending.erase(0, std::exchange(parsed, 0));
      // Beast sets no limit on a chunk's header or on trailers.
      if (pending.size() > header_limit) return describe(http::error::header_limit, request);
      const Result<std::string> bytes = stream.receive(deadline);
      if (!bytes) return bytes.error();
      pending += *bytes;
      if (!bytes->empty()) continue;
      error = http::error::partial_message;
      if (parser.is_header_done() && parser.need_eof()) parser.put_eof(error);
    }
    if (error) return describe(error, request);
  }
  pending.erase(0, parsed);
  return std::move(parser.response);
}

Result<Done> forward_raw(Stream& stream, const std::string& pending, const HttpRequest& request,
                         Deadline deadline) {
  if (!pending.empty() && !request.on_body(pending)) return Done{};
  for (;;) {
    const Result<std::string> bytes = stream.receive(deadline);
    if (!bytes) return bytes.error();
    if (bytes->empty() || !request.on_body(*bytes)) return Done{};
  }
}

}  // namespace

Result<HttpResponse> receive_reply(Stream& stream, const HttpRequest& request, Deadline deadline) {
  std::string pending;
  Result<HttpResponse> reply = read_reply(stream, pending, request, deadline);
  while (reply && reply->status / 100 == 1 && reply->status != switching_protocols) {
    reply = read_reply(stream, pending, request, deadline);
  }
  if (reply && reply->status == switching_protocols && request.on_body) {
    if (const Result<Done> ended = forward_raw(stream, pending, request, deadline); !ended) {
      return ended.error();
    }
  }
  return reply;
}

Result<HttpResponse> http_request(const HttpServer& server, const HttpRequest& request, Deadline deadline) {
  const Result<std::string> text = serialize(server, request);
  if (!text) return text.error();
  Result<std::unique_ptr<Stream>> opened = open_socket(server, deadline);
  if (opened && server.tls)
    opened = start_tls(std::move(*opened), server.tls_settings, server.host, deadline);
  if (!opened) return opened.error();
  Stream& stream = **opened;
  if (const Result<Done> sent = stream.send(*text, deadline); !sent) return sent.error();
  return receive_reply(stream, request, deadline);
}

}  // namespace watchdog
