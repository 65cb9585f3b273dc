#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "host/deadline.h"

namespace watchdog {

struct GrpcCall {
  std::string method;  // "/package.Service/Method"
  std::string request;
  std::string containerd_namespace{};
};

// One new connection to a local gRPC server; it never reconnects. Calls may come from several threads.
class GrpcConnection {
 public:
  // The kubelet's own limit on a reply.
  static constexpr std::size_t reply_limit = std::size_t{16} * 1024 * 1024;

  static Result<GrpcConnection> open(const std::string& socket, Deadline deadline,
                                     std::size_t limit = reply_limit);

  // The calls run side by side.
  std::vector<Result<std::string>> call_all(const std::vector<GrpcCall>& calls, Deadline deadline) const;

  template <class Reply, class Request>
  Result<Reply> call(const std::string& method, const Request& request, Deadline deadline,
                     const std::string& containerd_namespace = {}) const {
    return parse<Reply>(call_all({{method, request.SerializeAsString(), containerd_namespace}}, deadline)[0]);
  }

  template <class Reply>
  static Result<Reply> parse(const Result<std::string>& bytes) {
    if (!bytes) return bytes.error();
    Reply reply;
    if (!reply.ParseFromString(*bytes)) return Error{ErrorKind::invalid, "the reply is not valid protobuf"};
    return reply;
  }

 private:
  struct Channel;

  explicit GrpcConnection(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

  std::shared_ptr<Channel> channel_;
};

}  // namespace watchdog
