#pragma once

#include <map>
#include <memory>
#include <span>

#include "checks/tasks/records.h"
#include "host/deadline.h"
#include "host/handlers.h"

namespace watchdog::tasks {

struct RecordStatus {
  ContainerState state = ContainerState::unknown;
  int pid = 0;  // 0 where the daemon does not tell.
  ExitPolicy on_exit;
};

// A daemon's containers and sandboxes, through CRI or through Docker's API.
class RecordStore {
 public:
  virtual ~RecordStore() = default;

  // Side by side. A record that the daemon does not know ends as not_found.
  virtual std::vector<Result<RecordStatus>> statuses(std::span<const Record> records, Deadline deadline) = 0;
  // Whether each listed id is running.
  virtual Result<std::map<std::string, bool>> list(Deadline deadline) = 0;
};

Result<std::unique_ptr<RecordStore>> open_cri_records(const Endpoint& endpoint, Deadline deadline);
std::unique_ptr<RecordStore> open_docker_records(const Endpoint& endpoint);

Result<ActionReply> remove_cri_record(const RemoveRequest& request, Deadline deadline);
Result<ActionReply> replay_exit(const ReplayExitRequest& request, Deadline deadline);
Result<ExitProbe::Reply> read_exits(const ExitProbe& probe, Deadline deadline);
// Adds containerd's view of the task to each look that found no process.
void add_task_states(const StatusProbe& probe, std::vector<RecordLook>& looks, Deadline deadline);
// What dockerd may be waiting for while it holds a container's lock. Empty if nothing can be seen.
std::string docker_waits_for(int dockerd);

void add_record_handlers(Handlers& handlers);

}  // namespace watchdog::tasks
