#pragma once

#include <optional>

#include "engine/node_view.h"

namespace watchdog {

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

}  // namespace watchdog
