#pragma once

#include <vector>

#include "base/result.h"
#include "bundle/archive.h"
#include "engine/job.h"

// Each may block on a sick node. They use different lanes, so that one which does loses only its own part.
namespace watchdog::bundle {

struct SurveyRequest {
  static constexpr std::string_view kind = "bundle-survey";
  static constexpr Lane lane = Lane::host;
  using Reply = std::vector<Part>;
};

struct JournalRequest {
  static constexpr std::string_view kind = "bundle-journal";
  static constexpr Lane lane = Lane::network;
  using Reply = std::vector<Part>;

  std::vector<std::string> units;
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

// The system, its processes and its mounts. No command line and no environment is read.
std::vector<Part> survey_host();

// Our own log, what systemd says of the units, and the kernel's complaints. The daemons' own logs are left
// out: they quote environments and commands.
Result<std::vector<Part>> read_journals(const std::vector<std::string>& units);

}  // namespace watchdog::bundle
