#include "clients/grpc_connection.h"

#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc.h>
#include <grpc/grpc_posix.h>
#include <grpc/grpc_security.h>
#include <grpc/support/time.h>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>

#include "base/text.h"
#include "clients/grpc_startup.h"
#include "host/unix_socket.h"

namespace watchdog {
namespace {

// For all that one connection has received. It leaves room for two lists of the largest size.
constexpr std::size_t buffer_limit = 3 * GrpcConnection::reply_limit;

std::string_view view_of(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

grpc_slice slice_of(std::string_view text) {
  return grpc_slice_from_copied_buffer(text.data(), text.size());
}

Error to_error(grpc_status_code code, std::string_view details) {
  const std::string message = shorten(details, 1000);
  // containerd 1.x says this with UNKNOWN, and 2.x with UNAVAILABLE.
  if (contains(details, "not initialized yet")) return {ErrorKind::unavailable, message};
  // That is all that gRPC says about garbage.
  if (details == "Stream removed") return {ErrorKind::failed, "the connection broke, or does not speak gRPC"};
  switch (code) {
    case GRPC_STATUS_DEADLINE_EXCEEDED:
      return {ErrorKind::timeout, "no answer in time"};
    case GRPC_STATUS_UNIMPLEMENTED:
      return {ErrorKind::unimplemented, message};
    case GRPC_STATUS_NOT_FOUND:
      return {ErrorKind::not_found, message};
    case GRPC_STATUS_UNAVAILABLE:
      return {ErrorKind::refused, message};
    case GRPC_STATUS_PERMISSION_DENIED:
    case GRPC_STATUS_UNAUTHENTICATED:
      return {ErrorKind::denied, message};
    case GRPC_STATUS_RESOURCE_EXHAUSTED:
      if (details == "Buffers full") return {ErrorKind::too_large, "the reply is over the limit"};
      return {contains(details, "larger than max") ? ErrorKind::too_large : ErrorKind::failed, message};
    default:
      return {ErrorKind::failed, message};
  }
}

// One unary call. gRPC's C interface is used because it needs no generated stubs and half the code.
class UnaryCall {
 public:
  UnaryCall(grpc_channel* channel, grpc_completion_queue* queue, const GrpcCall& call,
            gpr_timespec deadline) {
    const grpc_slice method = slice_of(call.method);
    call_ = grpc_channel_create_call(channel, nullptr, GRPC_PROPAGATE_DEFAULTS, queue, method, nullptr,
                                     deadline, nullptr);
    grpc_slice_unref(method);
    grpc_slice payload = slice_of(call.request);
    request_ = grpc_raw_byte_buffer_create(&payload, 1);
    grpc_slice_unref(payload);
    header_.key = grpc_slice_from_static_string("containerd-namespace");
    header_.value = slice_of(call.containerd_namespace);

    std::array<grpc_op, 6> ops{};
    ops[0].op = GRPC_OP_SEND_INITIAL_METADATA;
    ops[0].data.send_initial_metadata.count = call.containerd_namespace.empty() ? 0 : 1;
    ops[0].data.send_initial_metadata.metadata = &header_;
    ops[1].op = GRPC_OP_SEND_MESSAGE;
    ops[1].data.send_message.send_message = request_;
    ops[2].op = GRPC_OP_SEND_CLOSE_FROM_CLIENT;
    ops[3].op = GRPC_OP_RECV_INITIAL_METADATA;
    ops[3].data.recv_initial_metadata.recv_initial_metadata = &headers_;
    ops[4].op = GRPC_OP_RECV_MESSAGE;
    ops[4].data.recv_message.recv_message = &reply_;
    ops[5].op = GRPC_OP_RECV_STATUS_ON_CLIENT;
    ops[5].data.recv_status_on_client = {&trailers_, &status_, &details_, nullptr};
    started_ = grpc_call_start_batch(call_, ops.data(), ops.size(), this, nullptr) == GRPC_CALL_OK;
  }
  UnaryCall(const UnaryCall&) = delete;
  UnaryCall& operator=(const UnaryCall&) = delete;
  ~UnaryCall() {
    grpc_call_unref(call_);
    grpc_byte_buffer_destroy(request_);
    grpc_byte_buffer_destroy(reply_);
    grpc_metadata_array_destroy(&headers_);
    grpc_metadata_array_destroy(&trailers_);
    grpc_slice_unref(header_.value);
    grpc_slice_unref(details_);
  }

  bool started() const { return started_; }
  void finish() { finished_ = true; }
  void give_up() {
    if (!finished_) grpc_call_cancel_with_status(call_, GRPC_STATUS_DEADLINE_EXCEEDED, "", nullptr);
  }

  Result<std::string> result() const {
    if (!started_) return Error{ErrorKind::local, "the call could not be started"};
    if (status_ != GRPC_STATUS_OK) return to_error(status_, view_of(details_));
    grpc_byte_buffer_reader reader;
    if (reply_ == nullptr || grpc_byte_buffer_reader_init(&reader, reply_) == 0) {
      return Error{ErrorKind::invalid, "the reply has no message"};
    }
    std::string bytes;
    bytes.reserve(grpc_byte_buffer_length(reply_));
    for (grpc_slice* piece = nullptr; grpc_byte_buffer_reader_peek(&reader, &piece) != 0;)
      bytes += view_of(*piece);
    grpc_byte_buffer_reader_destroy(&reader);
    return bytes;
  }

 private:
  grpc_call* call_ = nullptr;
  grpc_byte_buffer* request_ = nullptr;
  grpc_byte_buffer* reply_ = nullptr;
  grpc_metadata header_{};
  grpc_metadata_array headers_{};
  grpc_metadata_array trailers_{};
  grpc_status_code status_ = GRPC_STATUS_UNKNOWN;
  grpc_slice details_ = grpc_empty_slice();
  bool started_ = false;
  bool finished_ = false;
};

grpc_arg integer_arg(const char* key, std::size_t value) {
  return {GRPC_ARG_INTEGER, const_cast<char*>(key), {.integer = static_cast<int>(value)}};
}

}  // namespace

struct GrpcConnection::Channel {
  // gRPC enforces it only for as long as we hold it.
  std::unique_ptr<grpc_resource_quota, void (*)(grpc_resource_quota*)> quota;
  std::unique_ptr<grpc_channel, void (*)(grpc_channel*)> handle;
};

Result<GrpcConnection> GrpcConnection::open(const std::string& socket, Deadline deadline, std::size_t limit) {
  // We connect ourselves: gRPC would blur "refused", "denied" and "out of fds" into one status, and retry.
  Result<Fd> fd = connect_unix(socket, deadline);
  if (!fd) return fd.error();
  start_grpc();

  // gRPC looks at a message's size only once it has all of it. The quota ends a call before that.
  decltype(Channel::quota) quota(grpc_resource_quota_create("replies"), grpc_resource_quota_unref);
  grpc_resource_quota_resize(quota.get(), buffer_limit);

  std::array settings{
      integer_arg(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, limit),
      integer_arg(GRPC_ARG_ENABLE_CHANNELZ, 0),
      integer_arg(GRPC_ARG_HTTP2_BDP_PROBE, 0),
      integer_arg(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, std::size_t{1} << 20U),
      grpc_arg{GRPC_ARG_POINTER,
               const_cast<char*>(GRPC_ARG_RESOURCE_QUOTA),
               {.pointer = {quota.get(), grpc_resource_quota_arg_vtable()}}},
      grpc_arg{GRPC_ARG_STRING,
               const_cast<char*>(GRPC_ARG_DEFAULT_AUTHORITY),
               {.string = const_cast<char*>("localhost")}},
  };
  const grpc_channel_args args{settings.size(), settings.data()};
  grpc_channel_credentials* credentials = grpc_insecure_credentials_create();
  grpc_channel* channel = grpc_channel_create_from_fd("localhost", fd->release(), credentials, &args);
  grpc_channel_credentials_release(credentials);
  return GrpcConnection(
      std::make_shared<Channel>(Channel{std::move(quota), {channel, grpc_channel_destroy}}));
}

std::vector<Result<std::string>> GrpcConnection::call_all(const std::vector<GrpcCall>& calls,
                                                          Deadline deadline) const {
  const gpr_timespec end =
      gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_micros(deadline.left().count(), GPR_TIMESPAN));
  grpc_completion_queue* queue = grpc_completion_queue_create_for_next(nullptr);
  std::vector<Result<std::string>> results;
  {
    std::deque<UnaryCall> running;
    for (const GrpcCall& call : calls) running.emplace_back(channel_->handle.get(), queue, call, end);
    auto waiting = std::count_if(running.begin(), running.end(), std::mem_fn(&UnaryCall::started));
    for (gpr_timespec until = end; waiting > 0;) {
      const grpc_event event = grpc_completion_queue_next(queue, until, nullptr);
      if (event.type == GRPC_OP_COMPLETE) {
        static_cast<UnaryCall*>(event.tag)->finish();
        --waiting;
      } else {
        for (UnaryCall& call : running) call.give_up();
        until = gpr_inf_future(GPR_CLOCK_MONOTONIC);
      }
    }
    for (const UnaryCall& call : running) results.push_back(call.result());
  }
  grpc_completion_queue_destroy(queue);
  return results;
}

}  // namespace watchdog
