#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "checks/mounts/host_mounts.h"
#include "host/deadline.h"
#include "host/fd.h"

namespace watchdog::mounts {

// Surveys every mount namespace, and remembers enough to read only what is new or has changed. It keeps no
// descriptor of any namespace but the host's, as that would keep the namespace's mounts alive.
class NamespaceScanner {
 public:
  Result<Survey> survey(const SurveyRequest& request, Deadline deadline);

 private:
  struct Process {
    std::uint64_t mount_namespace = 0;
    bool settled = false;  // It was in the same one twice. A process that moves does so as it starts.
  };
  struct Namespace {
    ForeignNamespace foreign;
    bool settled = false;  // It was read after its container had been set up.
  };

  Result<Done> refresh_host(const Folders& folders);
  void track_processes();
  std::map<std::uint64_t, Entrance> find_namespaces();
  bool needs_reading(const Namespace& known) const;
  Result<Namespace> read_foreign(const Entrance& entrance) const;

  std::mutex mutex_;
  Fd host_changes_;
  int host_pid_ = 0;
  Folders folders_;
  std::optional<HostMounts> host_;
  Survey host_survey_;
  std::vector<Entrance> pinned_;
  Time rescanned_;
  std::map<int, Process> processes_;
  std::map<std::uint64_t, Namespace> namespaces_;
};

}  // namespace watchdog::mounts
