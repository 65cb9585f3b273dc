#include "clients/grpc_connection.h"

#include <nghttp2/nghttp2.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>

#include "base/text.h"
#include "host/unix_socket.h"

// Unary gRPC over HTTP/2. The gRPC library would take megabytes and threads of its own, and would buffer a
// whole message before it looked at its size.
namespace watchdog {
namespace {

// A message starts with a byte that says whether it is compressed, then its size: four bytes, big-endian.
constexpr std::size_t prefix_size = 5;
// All the replies to one call_all() may be this many times the limit on one.
constexpr std::size_t limits_per_batch = 4;
constexpr std::int32_t window_size = 4 * 1024 * 1024;
// grpc-timeout has at most eight digits.
constexpr int longest_timeout_ms = 99'999'999;

enum Status : std::int64_t {
  ok = 0,
  deadline_exceeded = 4,
  not_found = 5,
  permission_denied = 7,
  resource_exhausted = 8,
  unimplemented = 12,
  unavailable = 14,
  unauthenticated = 16,
};

std::string percent_decoded(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool escaped = text.size() >= 3 && text[0] == '%' &&
                         std::from_chars(&text[1], text.data() + 3, byte, 16).ptr == text.data() + 3;
    plain += escaped ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return plain;
}

Error to_error(std::int64_t status, const std::string& message) {
  // containerd 1.x says this with UNKNOWN, and 2.x with UNAVAILABLE.
  if (contains(message, "not initialized yet")) return {ErrorKind::unavailable, message};
  switch (status) {
    case deadline_exceeded:
      return {ErrorKind::timeout, "no answer in time"};
    case unimplemented:
      return {ErrorKind::unimplemented, message};
    case not_found:
      return {ErrorKind::not_found, message};
    case unavailable:
      return {ErrorKind::refused, message};
    case permission_denied:
    case unauthenticated:
      return {ErrorKind::denied, message};
    case resource_exhausted:
      return {contains(message, "larger than max") ? ErrorKind::too_large : ErrorKind::failed, message};
    default:
      return {ErrorKind::failed, message};
  }
}

std::string with_prefix(const std::string& message) {
  std::string bytes(1, '\0');
  for (const unsigned shift : {24U, 16U, 8U, 0U}) bytes += static_cast<char>(message.size() >> shift);
  return bytes + message;
}

std::string_view view_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

nghttp2_nv header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

// One call and its reply.
struct Stream {
  Deadline deadline;
  std::size_t limit;
  std::size_t* batch_room;
  std::string unsent;
  std::int32_t id = 0;
  std::string prefix{};
  std::size_t size = 0;
  std::string message{};
  std::optional<std::int64_t> status{};
  std::string details{};
  std::optional<Result<std::string>> result{};

  // The server knows our deadline, and may meet it with any error.
  void fail(Error error) {
    const bool late = deadline.passed() && error.kind != ErrorKind::too_large;
    if (!result) result = late ? to_error(deadline_exceeded, "") : std::move(error);
  }

  // The size is judged before any of the message is kept.
  void take(std::string_view bytes) {
    for (; !bytes.empty() && prefix.size() < prefix_size; bytes.remove_prefix(1)) {
      if (!prefix.empty()) size = size << 8U | static_cast<unsigned char>(bytes[0]);
      prefix += bytes[0];
      if (prefix.size() < prefix_size) continue;
      if (prefix[0] != 0) return fail(invalid("the reply is compressed, or is not gRPC"));
      if (size > std::min(limit, *batch_room))
        return fail({ErrorKind::too_large, cat("a reply of ", size, " bytes is over the limit")});
      *batch_room -= size;
      message.reserve(size);
    }
    if (message.size() + bytes.size() > size) return fail(invalid("the reply has more than one message"));
    message += bytes;
  }

  void close(std::uint32_t code) {
    if (!status) {
      return fail({code == NGHTTP2_REFUSED_STREAM ? ErrorKind::refused : ErrorKind::failed,
                   cat("the call ended with no status (", nghttp2_http2_strerror(code), ")")});
    }
    if (*status != ok) return fail(to_error(*status, details));
    if (prefix.size() < prefix_size || message.size() < size)
      return fail(invalid("the reply has no message"));
    result = std::move(message);
  }
};

}  // namespace

struct GrpcConnection::Channel {
  Channel(Fd socket, std::size_t limit) : socket_(std::move(socket)), limit_(limit) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
      throw std::bad_alloc();
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    // HTTP's rules would refuse an error message that ends with a space.
    nghttp2_option_set_no_http_messaging(options, 1);
    const int problem = nghttp2_session_client_new2(&session_, callbacks, this, options);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (problem != 0) throw std::bad_alloc();
    const std::array<nghttp2_settings_entry, 2> settings{
        {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, window_size}}};
    nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
    nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, window_size);
  }
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { nghttp2_session_del(session_); }

  std::vector<Result<std::string>> call_all(const std::vector<GrpcCall>& calls, Deadline deadline) {
    std::size_t batch_room = limits_per_batch * limit_;
    std::vector<Stream> batch;
    batch.reserve(calls.size());
    for (const GrpcCall& call : calls)
      batch.push_back({deadline, limit_, &batch_room, with_prefix(call.request)});
    std::unique_lock lock(mutex_);
    for (std::size_t index = 0; index < calls.size(); ++index) start(batch[index], calls[index]);
    flush();
    const auto has_ended = [](const Stream& stream) { return stream.result.has_value(); };
    // One more read after the deadline, so that our own delay is not taken for the server's silence.
    for (bool last = false; !last && !broken_ && !std::ranges::all_of(batch, has_ended);) {
      last = deadline.passed();
      receive(lock, deadline);
    }
    std::vector<Result<std::string>> results;
    results.reserve(batch.size());
    for (Stream& stream : batch) {
      stream.fail(broken_.value_or(to_error(deadline_exceeded, "")));
      cancel(stream.id);
      results.push_back(std::move(*stream.result));
    }
    flush();
    return results;
  }

 private:
  void start(Stream& stream, const GrpcCall& call) {
    if (broken_) return;
    const std::string timeout = cat(std::min(stream.deadline.left_ms(), longest_timeout_ms), "m");
    std::vector headers{header(":method", "POST"),
                        header(":scheme", "http"),
                        header(":path", call.method),
                        header(":authority", "localhost"),
                        header("content-type", "application/grpc"),
                        header("te", "trailers"),
                        header("grpc-timeout", timeout)};
    if (!call.containerd_namespace.empty())
      headers.push_back(header("containerd-namespace", call.containerd_namespace));
    const nghttp2_data_provider body{.read_callback = on_request_body};
    stream.id = nghttp2_submit_request(session_, nullptr, headers.data(), headers.size(), &body, nullptr);
    if (stream.id < 0) return stream.fail({ErrorKind::local, "the call could not be started"});
    streams_[stream.id] = &stream;
  }

  void cancel(std::int32_t id) {
    if (streams_.erase(id) > 0) nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL);
  }

  void flush() {
    if (!broken_ && (nghttp2_session_send(session_) != 0 || nghttp2_session_want_read(session_) == 0))
      broken_ = Error{ErrorKind::refused, "the connection broke, or does not speak gRPC"};
  }

  // One thread at a time waits on the socket, and reads for all.
  void receive(std::unique_lock<std::mutex>& lock, Deadline deadline) {
    if (polling_) {
      received_.wait_for(lock, deadline.left());
      return;
    }
    pollfd waited{socket_.get(), POLLIN, 0};
    if (nghttp2_session_want_write(session_) != 0) waited.events |= POLLOUT;
    polling_ = true;
    lock.unlock();
    poll(&waited, 1, deadline.left_ms());
    lock.lock();
    polling_ = false;
    received_.notify_all();
    std::array<std::uint8_t, 16384> buffer;
    const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (size == 0) broken_ = Error{ErrorKind::refused, "the server closed the connection"};
    if (size < 0 && errno != EAGAIN && errno != EINTR) broken_ = errno_error("the connection failed");
    if (size > 0 && nghttp2_session_mem_recv(session_, buffer.data(), static_cast<std::size_t>(size)) < 0)
      broken_ = Error{ErrorKind::failed, "the server does not speak gRPC"};
    flush();
  }

  static Stream* find(void* channel, std::int32_t id) {
    const auto& streams = static_cast<Channel*>(channel)->streams_;
    const auto found = streams.find(id);
    return found == streams.end() ? nullptr : found->second;
  }

  static ssize_t on_send(nghttp2_session* /*session*/, const std::uint8_t* bytes, std::size_t size,
                         int /*flags*/, void* channel) {
    const ssize_t sent = send(static_cast<Channel*>(channel)->socket_.get(), bytes, size, MSG_NOSIGNAL);
    if (sent >= 0) return sent;
    // A server that has hung up may have answered first. Reading finds out.
    return errno == EPIPE || errno == ECONNRESET ? static_cast<ssize_t>(size)
                                                 : ssize_t{NGHTTP2_ERR_WOULDBLOCK};
  }

  static ssize_t on_request_body(nghttp2_session* /*session*/, std::int32_t id, std::uint8_t* buffer,
                                 std::size_t room, std::uint32_t* flags, nghttp2_data_source* /*source*/,
                                 void* channel) {
    Stream* stream = find(channel, id);
    if (stream == nullptr) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    const std::size_t size = stream->unsent.copy(reinterpret_cast<char*>(buffer), room);
    if (stream->unsent.erase(0, size).empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(size);
  }

  static int on_header(nghttp2_session* /*session*/, const nghttp2_frame* frame, const std::uint8_t* name,
                       std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
                       std::uint8_t /*flags*/, void* channel) {
    Stream* stream = find(channel, frame->hd.stream_id);
    if (stream == nullptr) return 0;
    const std::string_view text = view_of(value, value_size);
    if (view_of(name, name_size) == "grpc-status") stream->status = parse_integer(text);
    if (view_of(name, name_size) == "grpc-message") stream->details = shorten(percent_decoded(text), 1000);
    return 0;
  }

  static int on_data(nghttp2_session* /*session*/, std::uint8_t /*flags*/, std::int32_t id,
                     const std::uint8_t* bytes, std::size_t size, void* channel) {
    if (Stream* stream = find(channel, id)) {
      stream->take(view_of(bytes, size));
      if (stream->result) static_cast<Channel*>(channel)->cancel(id);
    }
    return 0;
  }

  static int on_close(nghttp2_session* /*session*/, std::int32_t id, std::uint32_t code, void* channel) {
    if (const auto entry = static_cast<Channel*>(channel)->streams_.extract(id)) entry.mapped()->close(code);
    return 0;
  }

  const Fd socket_;
  const std::size_t limit_;
  std::mutex mutex_;
  std::condition_variable received_;
  nghttp2_session* session_ = nullptr;
  std::map<std::int32_t, Stream*> streams_;  // Those that are open.
  std::optional<Error> broken_;
  bool polling_ = false;
};

Result<GrpcConnection> GrpcConnection::open(const std::string& socket, Deadline deadline, std::size_t limit) {
  Result<Fd> fd = connect_unix(socket, deadline);
  if (!fd) return fd.error();
  return GrpcConnection(std::make_shared<Channel>(std::move(*fd), limit));
}

std::vector<Result<std::string>> GrpcConnection::call_all(const std::vector<GrpcCall>& calls,
                                                          Deadline deadline) const {
  return channel_->call_all(calls, deadline);
}

}  // namespace watchdog
