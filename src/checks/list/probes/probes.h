#pragma once

#include "checks/list/progress.h"
#include "checks/list/requests.h"
#include "checks/list/unit.h"
#include "host/deadline.h"

namespace watchdog {

class Handlers;
class Systemd;

void add_discover_handler(Handlers& handlers);

// What a runtime of this kind has when nothing is configured.
Runtime usual_runtime(RuntimeKind kind);

// The paths of the Unix sockets on which a process listens.
std::vector<std::string> listening_sockets(int pid);

// Reads a running daemon's socket, folders and settings. Empty if it serves no socket, or none yet.
std::optional<Runtime> describe_daemon(RuntimeKind kind, ProcessId process,
                                       const std::vector<std::string>& arguments,
                                       const std::vector<std::string>& sockets);

// The bundles that containerd keeps for this Docker. Empty if it has no folder for them.
std::optional<int> count_docker_tasks(const Runtime& docker, const std::string& containerd_state_dir);

Result<list::Activity> read_activity(const list::ActivityProbe& probe, Deadline deadline);

Result<UnitState> read_unit(Systemd& systemd, const std::string& name);
Result<std::uint32_t> count_unit_failures(const UnitFailuresProbe& probe, Deadline deadline);

// An entry of two bytes takes hundreds once it is parsed. No real list of 16 MiB has this many.
inline constexpr std::size_t max_list_entries = 100'000;

// containerd, CRI-O and cri-dockerd.
Result<ListReply> list_over_grpc(const ListProbe& probe, Deadline deadline);
Result<Done> ping_over_grpc(const Endpoint& endpoint, Deadline deadline);

Result<ListReply> list_docker(const ListProbe& probe, Deadline deadline);
Result<Done> ping_docker(const Endpoint& endpoint, Deadline deadline);
Result<DockerInfo> read_docker_info(const DockerInfoProbe& probe, Deadline deadline);
Result<int> count_auto_remove(const AutoRemoveProbe& probe, Deadline deadline);

// Added up over a list, it changes when an entry or its state does, in whatever order they come.
inline std::uint64_t digest_of(std::string_view id, std::uint64_t state) {
  return std::hash<std::string_view>{}(id) * (2 * state + 1);
}

// Of an encoded CRI list, whose entries have their id in field 1. It skips the labels and annotations, which
// are most of the bytes, so a list that has not changed is never parsed. Nothing if the encoding is broken.
std::optional<std::uint64_t> digest_of_cri_list(std::string_view list, int state_field);

// Moves the kubelet's own labels into the container's fields, and keeps those of the rest that are wanted.
void add_label(Container& container, std::string_view key, std::string_view value,
               const std::vector<std::string>& wanted = {});

}  // namespace watchdog
