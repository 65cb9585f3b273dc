#pragma once

#include "checks/list/requests.h"
#include "checks/list/unit.h"
#include "host/deadline.h"

namespace watchdog {

class Systemd;

Result<UnitState> read_unit(Systemd& systemd, const std::string& name);
Result<std::uint32_t> count_unit_failures(const UnitFailuresProbe& probe, Deadline deadline);

// containerd, CRI-O and cri-dockerd.
Result<ListReply> list_over_grpc(const ListProbe& probe, Deadline deadline);
Result<Done> ping_over_grpc(const Endpoint& endpoint, Deadline deadline);

Result<ListReply> list_docker(const ListProbe& probe, Deadline deadline);
Result<Done> ping_docker(const Endpoint& endpoint, Deadline deadline);
Result<DockerInfo> read_docker_info(const DockerInfoProbe& probe, Deadline deadline);

// Moves the kubelet's own labels into the container's fields, and keeps the rest.
void add_label(Container& container, std::string_view key, std::string_view value);

}  // namespace watchdog
