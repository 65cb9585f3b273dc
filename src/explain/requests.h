#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checks/pods/requests.h"
#include "checks/tasks/jobs.h"

// What `explain` reads beyond the probes of the checks.
namespace watchdog::explanation {

// A container of a pod, as the kubelet last reported it.
struct ReportedContainer {
  std::string name;
  std::string id;
  std::string state;  // "waiting", "running" or "terminated"
  std::string reason;
  std::string message;
  std::optional<std::int64_t> exit_code;  // Of this run, or else of the one before.
  std::string exit_reason;
  std::string start_error;  // Why that run could not begin, in which case it has no log.
  std::int64_t restarts = 0;
  bool ready = false;
};

struct PodObject {
  std::string uid;      // On the node.
  std::string api_uid;  // It differs for the mirror of a static pod.
  std::string name;     // "namespace/name"
  std::string phase;
  std::string message;  // Why the pod as a whole failed, such as an eviction.
  WallTime created;
  std::optional<WallTime> deleted;  // The end of its grace period.
  std::vector<std::string> finalizers;
  std::vector<ReportedContainer> containers;
  pods::PodStatus status;
};

struct PodObjectsProbe {
  static constexpr std::string_view kind = "pod-objects";
  static constexpr Lane lane = Lane::network;
  using Reply = std::vector<PodObject>;

  ApiTarget target;
};

// A container or a sandbox, as its runtime lists it or keeps it on disk.
struct Record {
  std::string id;
  std::string runtime;
  bool sandbox = false;
  std::string name;
  std::string pod;
  std::string pod_uid;
  ContainerState state = ContainerState::unknown;
  bool listed = false;
  std::vector<std::string> binds;  // The host paths that are mounted into it.

  // Only Docker keeps these.
  std::optional<std::int64_t> exit_code;
  std::string error;  // Why it could not be started or removed.
  bool out_of_memory = false;
  bool restarting = false;
  bool removing = false;
  bool unhealthy = false;

  bool runs() const { return state == ContainerState::running || state == ContainerState::paused; }
};

struct RuntimeFolders {
  std::string runtime;
  RuntimeKind kind = RuntimeKind::containerd;
  std::string root_dir;
  std::string state_dir;
};

// Reads bundles and Docker's container files, which needs no daemon to answer.
struct RecordsProbe {
  static constexpr std::string_view kind = "records-on-disk";
  static constexpr Lane lane = Lane::disks;
  using Reply = std::vector<Record>;

  std::vector<RuntimeFolders> runtimes;
};

struct Process {
  tasks::ProcessInfo info;
  std::string container;
};

struct Processes {
  std::vector<Process> members;  // The first few, those that are blocked or stopped before the others.
  std::size_t member_count = 0;
  // By the pid that was asked about: that process, and after a call the helpers that it has started.
  std::map<int, std::vector<tasks::ProcessInfo>> on_host;
  // By container: the control files of the cgroups that keep it frozen, which may be above its own.
  std::map<std::string, std::vector<std::string>> frozen_by;
};

struct ProcessesProbe {
  static constexpr std::string_view kind = "workload-processes";
  static constexpr Lane lane = Lane::host;
  using Reply = Processes;

  std::string pod_uid;
  std::set<std::string> ids;
  std::vector<ProcessId> calls;    // Of OCI runtimes and CNI plugins.
  std::vector<ProcessId> daemons;  // Shims too.
  std::vector<tasks::Task> tasks;
};

}  // namespace watchdog::explanation
