#include <algorithm>

#include "base/text.h"
#include "host/file.h"
#include "probes/tasks/culprits.h"
#include "probes/tasks/record_store.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t statuses_at_once = 16;
constexpr std::size_t detail_limit = 300;

Result<std::unique_ptr<RecordStore>> open_records(const Endpoint& endpoint, Deadline deadline) {
  if (endpoint.kind == RuntimeKind::docker) return open_docker_records(endpoint);
  return open_cri_records(endpoint, deadline);
}

RecordLook look_of(const Result<RecordStatus>& status, ProcessId daemon) {
  if (status.failed_with(ErrorKind::timeout)) return {RecordState::silent};
  if (status.failed_with(ErrorKind::not_found)) {
    return {.state = RecordState::no_status, .detail = shorten(status.error().message, detail_limit)};
  }
  if (!status) return {RecordState::failed};
  if (status->state == ContainerState::exited)
    return {RecordState::no_process, 0, "its status says that it has exited"};
  // The daemon's pids mean nothing to us unless it shares our PID namespace.
  if (status->pid > 0 && !exists(proc_path(status->pid, "")) && daemon.pid > 0 &&
      is_host_process(daemon.pid)) {
    return {RecordState::no_process, status->pid, cat("there is no pid ", status->pid)};
  }
  return {RecordState::sound};
}

// A container that was removed or has ended since the list is no ghost, so a newer list has the last word.
Result<Done> compare_with_list(const StatusProbe& probe, RecordStore& store, std::vector<RecordLook>& looks,
                               Deadline deadline) {
  const auto doubtful = [](const RecordLook& look) {
    return look.state != RecordState::sound && look.state != RecordState::unasked;
  };
  if (std::ranges::none_of(looks, doubtful)) return Done{};
  const Result<std::map<std::string, bool>> listed = store.list(deadline.at_most(probe.patience));
  if (!listed) return listed.error();
  for (std::size_t index = 0; index < looks.size(); ++index) {
    const auto entry = listed->find(probe.records[index].id);
    if (entry == listed->end() || (looks[index].state == RecordState::no_process && !entry->second)) {
      looks[index] = {RecordState::sound};
    }
  }
  return Done{};
}

Result<std::vector<RecordLook>> look_at_records(const StatusProbe& probe, Deadline deadline) {
  const Deadline last_start = deadline.at_most(probe.patience);
  const auto store = open_records(probe.endpoint, last_start);
  if (!store) return store.error();
  std::vector<RecordLook> looks;
  for (std::span<const Record> rest = probe.records; !rest.empty() && !last_start.passed();) {
    const std::span<const Record> some = rest.first(std::min(rest.size(), statuses_at_once));
    rest = rest.subspan(some.size());
    for (const Result<RecordStatus>& status : (*store)->statuses(some, deadline.at_most(probe.patience))) {
      if (!status && (could_not_probe(status.error()) || status.failed_with(ErrorKind::refused)))
        return status.error();
      const bool ended_as_listed =
          status && status->state == ContainerState::exited && !probe.records[looks.size()].running;
      looks.push_back(ended_as_listed ? RecordLook{RecordState::sound} : look_of(status, probe.daemon));
    }
  }
  looks.resize(probe.records.size());
  if (const Result<Done> compared = compare_with_list(probe, **store, looks, deadline); !compared) {
    return compared.error();
  }
  return looks;
}

// The last look may be seconds old, and Docker starts a container again under the same id.
Result<ActionReply> remove_record(const RemoveRequest& request, Deadline deadline) {
  const auto store = open_records(request.endpoint, deadline);
  if (!store) return store.error();
  const Result<RecordStatus> status = (*store)->statuses({&request.record, 1}, deadline).front();
  if (look_of(status, request.daemon).state != request.state) {
    return Error{ErrorKind::failed, "its status has changed, so it was left alone"};
  }
  return (*store)->remove(request.record, request.state, deadline);
}

}  // namespace

void add_record_handlers(Handlers& handlers) {
  handlers.add<StatusProbe>(look_at_records);
  handlers.add<RemoveRequest>(remove_record);
}

}  // namespace watchdog::tasks
