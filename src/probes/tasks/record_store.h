#pragma once

#include <map>
#include <memory>
#include <span>

#include "core/tasks/records.h"
#include "host/deadline.h"
#include "worker/handlers.h"

namespace watchdog::tasks {

struct RecordStatus {
  ContainerState state = ContainerState::unknown;
  int pid = 0;  // 0 where the daemon does not tell.
};

// A daemon's containers and sandboxes, through CRI or through Docker's API.
class RecordStore {
 public:
  virtual ~RecordStore() = default;

  // Side by side. A record that the daemon does not know ends as not_found.
  virtual std::vector<Result<RecordStatus>> statuses(std::span<const Record> records, Deadline deadline) = 0;
  // Whether each listed id is running.
  virtual Result<std::map<std::string, bool>> list(Deadline deadline) = 0;
  virtual Result<ActionReply> remove(const Record& record, RecordState state, Deadline deadline) = 0;
};

Result<std::unique_ptr<RecordStore>> open_cri_records(const Endpoint& endpoint, Deadline deadline);
std::unique_ptr<RecordStore> open_docker_records(const Endpoint& endpoint);

void add_record_handlers(Handlers& handlers);

}  // namespace watchdog::tasks
