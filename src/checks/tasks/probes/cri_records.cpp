#include <algorithm>

#include "checks/tasks/probes/record_store.h"
#include "clients/cri.h"
#include "clients/grpc_connection.h"
#include "cri.pb.h"

namespace watchdog::tasks {
namespace {

// dockershim, containerd 1.5 and CRI-O's storage say so only in words.
bool says_missing(const Error& error) {
  const std::string message = lower_case(error.message);
  return error.kind == ErrorKind::not_found ||
         (error.kind == ErrorKind::failed &&
          (contains(message, "no such container") || contains(message, "does not exist") ||
           contains(message, "container not known")));
}

Result<RecordStatus> parse_cri_status(const Record& record, const Result<std::string>& bytes) {
  if (!bytes)
    return says_missing(bytes.error()) ? Error{ErrorKind::not_found, bytes.error().message} : bytes.error();
  RecordStatus status;
  if (record.sandbox) return status;
  const auto response = GrpcConnection::parse<cri::ContainerStatusResponse>(bytes);
  if (!response) return response.error();
  if (response->status().state() == cri::CONTAINER_EXITED) status.state = ContainerState::exited;
  if (response->status().state() != cri::CONTAINER_RUNNING) return status;
  return RecordStatus{ContainerState::running, init_pid_in(*response)};
}

class CriRecords : public RecordStore {
 public:
  CriRecords(Endpoint endpoint, GrpcConnection connection)
      : endpoint_(std::move(endpoint)), connection_(std::move(connection)) {}

  std::vector<Result<RecordStatus>> statuses(std::span<const Record> records, Deadline deadline) override {
    std::vector<GrpcCall> calls;
    for (const Record& record : records) {
      cri::StatusOfRequest request;
      request.set_id(record.id);
      // A sandbox's verbose status goes to its shim, and would hang with it.
      request.set_verbose(record.thorough && !record.sandbox);
      calls.push_back(
          {method(record.sandbox ? "PodSandboxStatus" : "ContainerStatus"), request.SerializeAsString()});
    }
    std::vector<Result<RecordStatus>> statuses;
    for (const Result<std::string>& reply : connection_.call_all(calls, deadline)) {
      statuses.push_back(parse_cri_status(records[statuses.size()], reply));
    }
    return statuses;
  }

  Result<std::map<std::string, bool>> list(Deadline deadline) override {
    const auto replies =
        connection_.call_all({{method("ListContainers")}, {method("ListPodSandbox")}}, deadline);
    const auto containers = GrpcConnection::parse<cri::ListContainersResponse>(replies[0]);
    const auto sandboxes = GrpcConnection::parse<cri::ListPodSandboxResponse>(replies[1]);
    if (!containers) return containers.error();
    if (!sandboxes) return sandboxes.error();
    std::map<std::string, bool> running;
    for (const cri::Container& each : containers->containers())
      running[each.id()] = each.state() == cri::CONTAINER_RUNNING;
    for (const cri::PodSandbox& each : sandboxes->items())
      running[each.id()] = each.state() == cri::SANDBOX_READY;
    return running;
  }

 private:
  std::string method(std::string_view name) const { return cri_method(endpoint_.cri, name); }

  Endpoint endpoint_;
  GrpcConnection connection_;
};

}  // namespace

Result<std::unique_ptr<RecordStore>> open_cri_records(const Endpoint& endpoint, Deadline deadline) {
  Result<GrpcConnection> connection = GrpcConnection::open(endpoint.socket, deadline);
  if (!connection) return connection.error();
  return std::unique_ptr<RecordStore>(std::make_unique<CriRecords>(endpoint, std::move(*connection)));
}

Result<ActionReply> remove_cri_record(const RemoveRequest& request, Deadline deadline) {
  const Result<GrpcConnection> connection = GrpcConnection::open(request.endpoint.socket, deadline);
  if (!connection) return connection.error();
  if (!CriRecords(request.endpoint, *connection)
           .statuses({&request.record, 1}, deadline)[0]
           .failed_with(ErrorKind::not_found))
    return Error{ErrorKind::failed, "its status has changed, so it was left alone"};
  cri::IdRequest id;
  id.set_id(request.record.id);
  const std::string method =
      cri_method(request.endpoint.cri, request.record.sandbox ? "RemovePodSandbox" : "RemoveContainer");
  if (const auto removed = connection->call<cri::Empty>(method, id, deadline); !removed)
    return removed.error();
  return ActionReply{"removed its record"};
}

}  // namespace watchdog::tasks
