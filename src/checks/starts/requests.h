#pragma once

#include <set>

#include "engine/api_view.h"
#include "engine/inventory.h"
#include "engine/job.h"
#include "engine/pod_error.h"

namespace watchdog::starts {

// Something that a workload asks for, and that could make its start fail on a healthy node.
struct Option {
  PodStage from = PodStage::setup;  // The stages that act on it.
  PodStage to = PodStage::start;
  std::string
      name;  // Such as "securityContext.sysctls". Empty for a word that counts only if an error has it.
  std::string value;  // It may be secret, so it is never shown.
};

struct ContainerSpec {
  std::string name;
  std::string image;
  bool blocks_later_ones = false;  // An init container that is no sidecar.
  bool finished = false;           // It has ended, and is not restarted.
  bool in_hook = false;            // It has a postStart hook, and is not reported as running.
  std::string pulled_as{};         // The image's name and digest, if it came from a registry.
};

// A pod as the API server or its manifest has it, or a Docker container.
struct Spec {
  std::string name;
  std::string owner;  // Its controller, if it has one.
  std::optional<Time> bound_at;
  bool running = false;  // All that it asks for has worked on this node.
  bool finished = false;
  bool host_network = false;
  bool external_volumes = false;
  bool settings_lost = false;             // Docker removed the container before they could be read.
  std::vector<ContainerSpec> containers;  // In the order in which they start.
  std::vector<Option> options;
};

// The kubelet makes a pod's folder before it mounts the volumes, its log folder before it asks for the
// sandbox, and a container's log folder when it has the image. Their times tell how far a silent start has
// come.
struct PodFolders {
  std::string pod;
  Time made{};
  bool has_run = false;
  std::optional<Time> logs_made;
  std::map<std::string, Time> containers;
};

struct Scan {
  Time daemons_started{};  // The later of the runtime's start and the kubelet's.
  std::vector<PodError> errors;
  std::map<std::string, Spec> specs;          // By uid or container id.
  std::map<std::string, PodFolders> folders;  // Pods only.
  std::map<std::string, Time> under_way;      // Docker only: the starts that have begun and not ended.
  std::optional<Time> last_start;             // Docker only.
  std::set<std::string> images_run;           // Docker only.
};

struct PodScan {
  static constexpr std::string_view kind = "starts-pods";
  static constexpr Lane lane = Lane::disks;
  using Reply = Scan;

  std::string root_dir;
  std::string static_pod_path;
  std::string unit;
  std::vector<int> daemons;
  Time since{};                // Of the errors.
  std::set<std::string> skip;  // Pods whose folders are of no interest.
};

struct DockerScan {
  static constexpr std::string_view kind = "starts-docker";
  static constexpr Lane lane = Lane::disks;
  using Reply = Scan;

  Endpoint endpoint;
  std::string root_dir;
  std::string unit;
  int pid = 0;
  Time since{};
  bool has_errors = false;  // From earlier scans.
  std::vector<std::string> running;
  std::vector<std::string> stopped;
  std::map<std::string, Time> under_way;  // As of the last scan.
};

// Reads the settings of each container that is created meanwhile. A `docker run --rm` that fails takes them
// away within a second.
struct DockerWatch {
  static constexpr std::string_view kind = "starts-docker-watch";
  static constexpr Lane lane = Lane::disks;
  using Reply = Scan;

  std::string root_dir;
  Duration length{};
};

// Lists the node's pods in full. The watch of the pods check has only their metadata.
struct SpecList {
  static constexpr std::string_view kind = "starts-specs";
  static constexpr Lane lane = Lane::network;
  using Reply = Scan;

  ApiTarget target;
};

struct Leases {
  std::string folder;
  std::size_t total = 0;
  std::size_t leaked = 0;
};

// Finds the network of the host-local IPAM plugin that has the most leases which belong to no sandbox.
struct LeaseScan {
  static constexpr std::string_view kind = "starts-leases";
  static constexpr Lane lane = Lane::disks;
  using Reply = Leases;

  std::set<std::string> sandboxes;
  Time before{};  // A later lease may belong to a sandbox that is not listed yet.
};

}  // namespace watchdog::starts
