#include "clients/http/http.h"

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/serializer.hpp>
#include <boost/beast/http/string_body.hpp>
#include <limits>
#include <utility>

#include "base/text.h"
#include "clients/http/stream.h"

namespace watchdog {
namespace {

namespace http = boost::beast::http;
using BeastError = boost::beast::error_code;
using boost::beast::buffers_to_string;
// Not a string_body, which would reserve whatever Content-Length claims.
using Parser = http::response_parser<http::basic_dynamic_body<boost::beast::flat_buffer>>;

constexpr std::uint32_t header_limit = 64 * 1024;
constexpr int switching_protocols = 101;

std::string host_header(const HttpServer& server) {
  if (server.host.empty()) return "localhost";
  return contains(server.host, ":") ? cat('[', server.host, "]:", server.port)
                                    : cat(server.host, ':', server.port);
}

// Targets and tokens come from outside. Beast would let them add a line, and throws if one is very long.
bool is_safe(std::string_view text) {
  return text.size() < header_limit / 2 && text.find_first_of(std::string_view("\r\n\0", 3)) == text.npos;
}

Result<std::string> serialize(const HttpServer& server, const HttpRequest& request) {
  if (request.target.empty() || !is_safe(request.target) || contains(request.target, " "))
    return Error{ErrorKind::local, cat("\"", printable(request.target), "\" is not a valid HTTP target")};
  http::request<http::string_body> message(http::string_to_verb(request.method), request.target, 11,
                                           request.body);
  std::map<std::string, std::string> headers{
      {"host", host_header(server)}, {"connection", "close"}, {"user-agent", "runtime-watchdog"}};
  for (const auto& [name, value] : request.headers) headers[lower_case(name)] = value;
  for (const auto& [name, value] : headers) {
    if (!is_safe(value))
      return Error{ErrorKind::local,
                   cat("the HTTP header ", name, " is too long or holds a control character")};
    message.set(name, value);
  }
  message.prepare_payload();
  std::string text;
  BeastError error;
  for (http::request_serializer<http::string_body> serializer(message); !serializer.is_done() && !error;) {
    serializer.next(error, [&](BeastError&, const auto& buffers) {
      text += buffers_to_string(buffers);
      serializer.consume(boost::asio::buffer_size(buffers));
    });
  }
  return text;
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

// Moves what the parser has of the body into the response, or to on_body. False to stop reading.
Result<bool> take_body(Parser& parser, const HttpRequest& request, HttpResponse& response) {
  const std::string piece = buffers_to_string(parser.get().body().data());
  parser.get().body().clear();
  response.status = static_cast<int>(parser.get().result_int());
  if (response.status < 100) return describe(http::error::bad_status, request);
  if (request.on_body && response.status / 100 == 2) return piece.empty() || request.on_body(piece);
  response.body += piece;
  const std::uint64_t announced = request.method == "HEAD" ? 0 : parser.content_length().value_or(0);
  if (announced > request.body_limit || response.body.size() > request.body_limit)
    return describe(http::error::body_limit, request);
  return true;
}

// `pending` holds what was received and not yet parsed, before and after.
Result<HttpResponse> read_reply(Stream& stream, std::string& pending, const HttpRequest& request,
                                Deadline deadline) {
  Parser parser;
  parser.header_limit(header_limit);
  parser.body_limit(std::numeric_limits<std::uint64_t>::max());
  parser.skip(request.method == "HEAD");
  HttpResponse response;
  std::size_t header_size = 0;  // Beast's own limit is only on what it is given at once.
  std::size_t body_size = 0;
  while (!parser.is_done()) {
    BeastError error = http::error::need_more;
    // Beast 1.74 fails an assertion if it is given just four bytes of an empty chunked body.
    const bool too_few = parser.is_header_done() && parser.chunked() && body_size == 0 &&
                         pending.size() == 4 && pending.starts_with("0\r\n");
    if (header_size == 0 && !std::string_view("HTTP/").starts_with(pending.substr(0, 5))) {
      error = http::error::bad_version;  // Beast would wait for a line, which another protocol may never end.
    } else if (!pending.empty() && !too_few) {
      std::size_t& size = parser.is_header_done() ? body_size : header_size;
      const std::size_t parsed = parser.put(boost::asio::const_buffer(pending.data(), pending.size()), error);
      pending.erase(0, parsed);
      size += parsed;
    }
    if (header_size > header_limit) error = http::error::header_limit;
    if (error && error != http::error::need_more) return describe(error, request);
    const Result<bool> go_on = parser.is_header_done() ? take_body(parser, request, response) : true;
    if (!go_on) return go_on.error();
    if (!*go_on) break;
    if (!error) continue;
    // Beast sets no limit on a chunk's header or on trailers.
    if (pending.size() > header_limit) return describe(http::error::header_limit, request);
    const Result<std::string> bytes = stream.receive(deadline);
    if (!bytes) return bytes.error();
    if (bytes->empty() && parser.is_header_done() && parser.need_eof()) break;
    if (bytes->empty()) return describe(http::error::partial_message, request);
    pending += *bytes;
  }
  for (const auto& field : parser.get())
    response.headers[lower_case(std::string(field.name_string()))] = std::string(field.value());
  return response;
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
  Result<std::unique_ptr<Stream>> opened = open_socket(server, request.batch_window, deadline);
  if (opened && server.tls)
    opened = start_tls(std::move(*opened), server.tls_settings, server.host, deadline);
  if (!opened) return opened.error();
  Stream& stream = **opened;
  if (const Result<Done> sent = stream.send(*text, deadline); !sent) return sent.error();
  return receive_reply(stream, request, deadline);
}

}  // namespace watchdog
