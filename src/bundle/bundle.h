#pragma once

#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/process_id.h"

namespace watchdog::bundle {

struct Part {
  std::string name;
  std::string text;
};

// A .tar.gz that unpacks into `folder`, readable by its owner only.
Result<std::string> pack(const std::string& folder, const std::vector<Part>& parts, WallTime time);

// Each of these jobs may block on a sick node. They use different lanes, so that one which does loses only
// its own part.

// The system, its processes and its mounts. No command line and no environment is read.
struct HostRequest {
  static constexpr std::string_view kind = "bundle-host";
  static constexpr Lane lane = Lane::host;
  using Reply = std::vector<Part>;
};

// Our own log, what systemd says of the units, and the kernel's complaints. The daemons' own logs are left
// out: they quote environments and commands.
struct JournalRequest {
  static constexpr std::string_view kind = "bundle-journal";
  static constexpr Lane lane = Lane::network;
  using Reply = std::vector<Part>;

  std::vector<std::string> units;
};

// What `kubelet --version` prints.
struct KubeletVersionRequest {
  static constexpr std::string_view kind = "bundle-kubelet-version";
  static constexpr Lane lane = Lane::sockets;
  using Reply = std::string;

  ProcessId process;  // Pid 0 to look for the program in the usual folders.
};

struct DumpsRequest {
  static constexpr std::string_view kind = "bundle-dumps";
  static constexpr Lane lane = Lane::store;
  using Reply = std::vector<Part>;

  std::vector<std::string> paths;  // The most wanted first.
};

struct WriteRequest {
  static constexpr std::string_view kind = "bundle-write";
  static constexpr Lane lane = Lane::disks;
  using Reply = Done;

  std::string path;
  std::string bytes;
};

}  // namespace watchdog::bundle
