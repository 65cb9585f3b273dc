#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/inventory.h"
#include "engine/job.h"
#include "engine/node_view.h"
#include "engine/process_id.h"

namespace watchdog {
class Handlers;
struct Modules;
}  // namespace watchdog

// KnownBadVersion: compares the daemons and OCI runtimes with a list of versions that wedge a node.
namespace watchdog::list {

struct BadVersion {
  std::string component;
  std::string version;  // A glob.
  std::string source;
  std::string problem;
  bool ignore = false;  // It takes back what earlier lines said about this version.
};

struct BadVersionList {
  std::vector<BadVersion> entries;
  std::vector<std::string> mistakes;  // "FILE:LINE: cause"

  // Adds the lines of one file. A line with a mistake is left out, and the rest still count.
  void add_file(std::string_view text, std::string_view file_name);
  // The entry that lists this version as bad, or null.
  const BadVersion* find(std::string_view component, std::string_view version) const;
};

struct VersionedDaemon {
  std::string runtime;
  RuntimeKind kind = RuntimeKind::containerd;
  ProcessId process;
  std::string state_dir;  // For Docker, that of its containerd.

  bool operator==(const VersionedDaemon&) const = default;
};

struct InstalledProgram {
  std::string runtime;
  std::string component;
  std::string version;
  std::string path;
};

struct Versions {
  BadVersionList known;
  std::vector<InstalledProgram> oci_runtimes;
};

struct VersionsRequest {
  static constexpr std::string_view kind = "versions";
  static constexpr Lane lane = Lane::host;
  using Reply = Versions;

  std::vector<VersionedDaemon> daemons;
};

std::vector<VersionedDaemon> versioned_daemons(const std::vector<Runtime>& runtimes);

// The built-in list, and then each of these files that exists.
BadVersionList load_bad_versions(const std::vector<std::string>& files);
// "runc version 1.1.5", which a wrapper such as NVIDIA's prints after lines of its own.
std::optional<InstalledProgram> parse_banner(std::string_view banner);

void add_version_check(Modules& modules);
void add_version_handler(Handlers& handlers);

}  // namespace watchdog::list
