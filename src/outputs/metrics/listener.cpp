#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/span_body.hpp>
#include <boost/beast/http/write.hpp>
#include <deque>
#include <thread>

#include "base/text.h"
#include "host/fd.h"
#include "outputs/metrics/publish.h"

namespace watchdog::metrics {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using Failure = boost::system::error_code;
using Text = std::shared_ptr<const std::string>;

constexpr Duration connection_timeout = 10s;
constexpr Duration accept_interval = 25ms;  // Caps the CPU that a flood can cost.
constexpr std::uint32_t max_request_size = 8192;

// One request and its answer.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, Text text)
      : socket_(std::move(socket)), expiry_(socket_.get_executor()), text_(std::move(text)) {}

  void start() {
    expiry_.expires_after(connection_timeout);
    expiry_.async_wait([self = shared_from_this()](const Failure&) { self->close(); });
    request_.header_limit(max_request_size);
    http::async_read_header(socket_, buffer_, request_,
                            [self = shared_from_this()](const Failure& failure, std::size_t) {
                              failure ? self->close() : self->answer();
                            });
  }

  void close() {
    Failure ignored;
    socket_.close(ignored);
    expiry_.cancel();
  }

 private:
  std::pair<http::status, std::string_view> route() const {
    const http::verb method = request_.get().method();
    if (method != http::verb::get && method != http::verb::head)
      return {http::status::method_not_allowed, "Use GET.\n"};
    const auto target = request_.get().target();
    if (target.substr(0, target.find('?')) != "/metrics") return {http::status::not_found, "See /metrics.\n"};
    return {http::status::ok, *text_};
  }

  void answer() {
    const auto [status, body] = route();
    response_.result(status);
    response_.keep_alive(false);
    response_.set(http::field::allow, "GET, HEAD");
    response_.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    response_.content_length(body.size());
    if (request_.get().method() != http::verb::head) response_.body() = {body.data(), body.size()};
    http::async_write(socket_, response_,
                      [self = shared_from_this()](const Failure&, std::size_t) { self->close(); });
  }

  tcp::socket socket_;
  asio::steady_timer expiry_;
  Text text_;
  boost::beast::flat_buffer buffer_{max_request_size};
  http::request_parser<http::empty_body> request_;
  http::response<http::span_body<const char>> response_;
};

// An IPv6 socket takes IPv4 clients too, whatever the system default.
Result<Fd> listening_socket(const tcp::endpoint& endpoint) {
  Fd listening(socket(endpoint.protocol().family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listening) return errno_error("socket");
  const int on = 1;
  const int off = 0;
  setsockopt(listening.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (endpoint.address().is_v6()) setsockopt(listening.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  if (bind(listening.get(), endpoint.data(), static_cast<socklen_t>(endpoint.size())) != 0 ||
      listen(listening.get(), 2 * Listener::max_connections) != 0) {
    const int number = errno;  // Formatting the address clears it.
    return errno_error(cat("cannot listen on port ", endpoint.port(), " of ", endpoint.address().to_string()),
                       number);
  }
  return listening;
}

class Server : public Listener {
 public:
  Server(const tcp::endpoint& endpoint, Fd listening, std::string text)
      : acceptor_(loop_, endpoint.protocol(), listening.release()),
        port_(acceptor_.local_endpoint().port()),
        text_(std::make_shared<const std::string>(std::move(text))) {
    accept();
    thread_ = std::thread([this] { loop_.run(); });
  }

  ~Server() override {
    loop_.stop();
    thread_.join();
  }

  void publish(std::string text) override {
    asio::post(loop_,
               [this, latest = std::make_shared<const std::string>(std::move(text))] { text_ = latest; });
  }

  std::uint16_t port() const override { return port_; }

 private:
  void accept() {
    acceptor_.async_accept([this](const Failure& failure, tcp::socket socket) {
      if (!failure) admit(std::move(socket));
      pause_.expires_after(accept_interval);
      pause_.async_wait([this](const Failure&) { accept(); });
    });
  }

  // The oldest makes room, so that silent clients cannot lock Prometheus out.
  void admit(tcp::socket socket) {
    std::erase_if(connections_, [](const auto& connection) { return connection.expired(); });
    if (connections_.size() >= max_connections) {
      connections_.front().lock()->close();
      connections_.pop_front();
    }
    const auto connection = std::make_shared<Connection>(std::move(socket), text_);
    connections_.push_back(connection);
    connection->start();
  }

  asio::io_context loop_{1};
  tcp::acceptor acceptor_;
  std::uint16_t port_;
  asio::steady_timer pause_{loop_};
  Text text_;
  std::deque<std::weak_ptr<Connection>> connections_;
  std::thread thread_;
};

}  // namespace

Result<std::shared_ptr<Listener>> Listener::open(const Address& address, std::string text) {
  try {
    tcp::endpoint endpoint(asio::ip::make_address(address.ip.empty() ? "::" : address.ip), address.port);
    Result<Fd> listening = listening_socket(endpoint);
    if (!listening && address.ip.empty()) {  // IPv6 may be off.
      endpoint = {tcp::v4(), address.port};
      listening = listening_socket(endpoint);
    }
    if (!listening) return listening.error();
    return std::shared_ptr<Listener>(
        std::make_shared<Server>(endpoint, std::move(*listening), std::move(text)));
  } catch (const std::exception& failure) {
    return Error{ErrorKind::local, failure.what()};
  }
}

}  // namespace watchdog::metrics
