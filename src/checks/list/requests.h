#pragma once

#include "engine/job.h"
#include "engine/node_view.h"

namespace watchdog {

// A [Runtime NAME] section that says where the runtime is.
struct ConfiguredRuntime {
  std::string name;
  std::optional<RuntimeKind> kind;
  std::string socket;
  std::string unit;
};

struct Discovered {
  // Only configured runtimes have a name yet, and `depends_on` holds a socket.
  std::vector<Runtime> runtimes;
  std::optional<Kubelet> kubelet;
  bool shutting_down = false;
};

struct DiscoverRequest {
  static constexpr std::string_view kind = "discover";
  static constexpr Lane lane = Lane::host;
  using Reply = Discovered;

  bool full_scan = false;  // Read every process and file again, and not only the new ones.
  std::vector<ConfiguredRuntime> configured;
};

struct ListReply {
  bool skipped = false;  // The guard failed, so no connection was made.
  Duration latency{};
  CriApi cri = CriApi::unknown;
  std::string docker_api;
  std::string version;
  std::int64_t bytes = 0;  // Of the largest reply.
  std::uint64_t digest = 0;
  std::optional<std::string> network_problem;
  std::optional<Inventory> inventory;  // Left out if it is the one already known.
};

// The bounded `ps`, on a new connection.
struct ListProbe {
  static constexpr std::string_view kind = "list";
  static constexpr Lane lane = Lane::sockets;
  using Reply = ListReply;

  Endpoint endpoint;
  std::optional<std::uint64_t> known_digest;
  // Connecting could start a daemon that the operator has stopped. With these set, the probe first makes sure
  // that the process is still there and the unit still active.
  int guard_pid = 0;
  std::string guard_unit;
  // CRI's Status waits for CNI plugins, and may start one. A hung plugin must not look like a hung daemon.
  bool skip_status = false;
  std::vector<std::string> labels;  // The keys of those that the inventory keeps.
};

// The cheapest call that the daemon has, on a new connection. Any answer will do.
struct PingProbe {
  static constexpr std::string_view kind = "ping";
  static constexpr Lane lane = Lane::sockets;
  using Reply = Done;

  Endpoint endpoint;
};

struct DockerInfo {
  bool live_restore = false;
  std::string version;
  std::string runc_version;
};

struct DockerInfoProbe {
  static constexpr std::string_view kind = "docker-info";
  static constexpr Lane lane = Lane::sockets;
  using Reply = DockerInfo;

  Endpoint endpoint;
};

// Counts the running containers that were started with `--rm`. It reads Docker's files, since the list does
// not tell, and the daemon may be frozen.
struct AutoRemoveProbe {
  static constexpr std::string_view kind = "docker-auto-remove";
  static constexpr Lane lane = Lane::disks;
  using Reply = int;

  std::string root_dir;
};

}  // namespace watchdog
