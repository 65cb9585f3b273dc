#pragma once

#include <string>
#include <vector>

#include "checks/tasks/jobs.h"
#include "host/cgroup.h"
#include "host/deadline.h"

// The folders in which containerd keeps its tasks, and the cgroups that those run in.
namespace watchdog::tasks {

struct Bundle {
  std::string socket;  // Its shim's; empty unless that is a local one that speaks ttrpc.
  int task_api = 2;
  int init_pid = 0;
  bool sandboxed = false;
};

// Empty if the folder is not there, or does not answer in time.
Bundle read_bundle(const std::string& folder);
// The same for several entries of one folder, in their order.
std::vector<Bundle> read_bundles(const std::string& parent, const std::vector<std::string>& ids,
                                 Deadline deadline);
// Adds what one of its bundles says about a shim.
void learn_from(const Bundle& bundle, Shim& shim);

struct BundlePod {
  std::string name;
  std::string uid;
};

BundlePod read_bundle_pod(const std::string& folder);

// The files that tell whether the cgroups in this /proc/PID/cgroup are frozen: two on a hybrid layout.
std::vector<std::string> freezer_files(std::string_view proc_cgroup, CgroupLayout layout = cgroup_layout());
bool is_frozen(const std::vector<std::string>& freezers);

}  // namespace watchdog::tasks
