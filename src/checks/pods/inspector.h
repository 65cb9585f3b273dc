#pragma once

#include "checks/pods/stuck_pod.h"

namespace watchdog::pods {

// Looks at what pods have left on the node: their folders and their processes.
class Inspector {
 public:
  // Without the API server, this also finds the pods that linger.
  void read_folders(Context& context, const std::set<std::string>& uids, Duration period);
  void read_processes(Context& context, const std::set<std::string>& uids, Duration period);

  Remains remains_of(const Context& context, const std::string& uid) const;
  bool has_looked_since(Time time) const { return folders_at_ >= time && processes_at_ >= time; }
  const std::string& problem() const { return problem_; }  // Why the folders cannot be read.
  bool has_begun() const { return folder_looks_ > 0 || folders_cadence_.running(); }
  bool busy(const Context& context) const { return folders_cadence_.running() || needs_second_look(context); }

  // The pods that have run and have no ready sandbox, and whose volumes have stayed for that long.
  std::vector<std::string> lingering(Duration at_least) const;

 private:
  bool needs_second_look(const Context& context) const;
  void track_lingering(const PodFoldersProbe::Reply& folders);

  Cadence folders_cadence_;
  Time folders_at_{};
  std::uint64_t folder_looks_ = 0;
  std::optional<PodFoldersProbe::Reply> folders_;
  std::string problem_;
  std::map<std::string, Time> lingering_since_;

  Cadence processes_cadence_;
  Time processes_at_{};
  std::optional<BlockedProcessProbe::Reply> blocked_;
};

}  // namespace watchdog::pods
