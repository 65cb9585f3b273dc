#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "clients/grpc_connection.h"
#include "containerd.pb.h"

namespace watchdog {

// containerd's own API, in one of its namespaces.
struct Containerd {
  GrpcConnection connection;
  std::string name_space;

  // `method` is such as "tasks.v1.Tasks/Start".
  template <class Reply = task_api::NumberResponse, class Request>
  Result<Reply> call(std::string_view method, const Request& request, Deadline deadline) const {
    return connection.call<Reply>(cat("/containerd.services.", method), request, deadline, name_space);
  }

  // The answer comes from the task's shim. For one that is silent it is a timeout, or before 2.3
  // TASK_UNKNOWN.
  Result<task_api::StateResponse> get_task(const std::string& id, Deadline deadline) const {
    task_api::IdRequest request;
    request.set_id(id);
    const auto reply = call<task_api::GetTaskResponse>("tasks.v1.Tasks/Get", request, deadline);
    if (!reply) return reply.error();
    return reply->process();
  }
};

}  // namespace watchdog
