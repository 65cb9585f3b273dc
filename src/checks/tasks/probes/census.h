#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "checks/tasks/probes/bundles.h"
#include "checks/tasks/processes.h"
#include "host/process.h"

namespace watchdog::tasks {

// Finds the shims, their tasks and the runtimes' helpers. It remembers what cannot change, so on a quiet node
// a census costs little more than listing /proc and the folders of bundles.
class CensusTaker {
 public:
  Result<Census> take(const CensusProbe& probe);

 private:
  struct KnownProcess {
    std::uint64_t inode = 0;
    int parent = 0;
    Duration started{};
    std::unique_ptr<Shim> shim;
    bool conmon = false;
  };
  struct KnownBundle {
    std::uint64_t inode = 0;
    Bundle bundle;
    std::vector<std::string> freezers;
  };
  using Folder = std::map<std::string, KnownBundle>;

  Result<std::vector<ProcessStat>> read_new_processes(int crio);
  void find_helpers(const std::vector<ProcessStat>& fresh, int crio, Census& census);
  Result<Done> find_tasks(const CensusProbe& probe, std::vector<Shim>& shims);
  Result<Folder> read_folder(const std::string& path);
  int parent_of(int pid) const;
  const Shim* shim_with(int pid) const;

  std::vector<ProcessId> daemons_;
  std::map<int, KnownProcess> processes_;
  std::map<std::string, Folder> folders_;
};

Result<std::vector<ShimLook>> look_at_shims(const ShimProbe& probe, Deadline deadline);

}  // namespace watchdog::tasks
