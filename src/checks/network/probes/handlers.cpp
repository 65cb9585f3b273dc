#include "host/handlers.h"

#include <algorithm>
#include <optional>

#include "checks/network/probes/cni_config.h"
#include "checks/network/requests.h"
#include "checks/registry.h"
#include "clients/cri.h"
#include "clients/grpc_connection.h"
#include "host/file.h"

namespace watchdog::network {
namespace {

std::string marker_path() {
  return cat(run_folder, "/network-was-ready");
}

bool any_has_address(const GrpcConnection& connection, const NetworkProbe& probe, Deadline deadline) {
  return std::ranges::any_of(probe.sandboxes, [&](const std::string& id) {
    cri::StatusOfRequest request;
    request.set_id(id);
    const auto reply = connection.call<cri::SandboxAddressResponse>(
        cri_method(probe.endpoint.cri, "PodSandboxStatus"), request, deadline);
    return reply && !reply->status().network().ip().empty();
  });
}

Result<NetworkState> probe_network(const NetworkProbe& probe, Deadline deadline) {
  const Result<GrpcConnection> connection = GrpcConnection::open(probe.endpoint.socket, deadline);
  if (!connection) return connection.error();
  cri::StatusRequest request;
  request.set_verbose(true);
  const auto status =
      connection->call<cri::StatusResponse>(cri_method(probe.endpoint.cri, "Status"), request, deadline);
  if (!status) return status.error();
  NetworkState state{.was_ready = exists(marker_path()) || any_has_address(*connection, probe, deadline)};
  if (const std::optional<CniFolders> folders = find_unloaded_folders(*status)) {
    const Result<std::string> config = find_cni_config(*folders);
    state.unloaded_config = config.value_or("");
    if (!config) state.config_problem = config.error().message;
  }
  return state;
}

}  // namespace
}  // namespace watchdog::network

void watchdog::add_network_handlers(Handlers& handlers) {
  handlers.add<network::NetworkProbe>(network::probe_network);
  handlers.add<network::MarkNetworkReady>([](const network::MarkNetworkReady&, Deadline) {
    return write_atomically(network::marker_path(), "", 0644, Durability::cached);
  });
}
