#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "checks/tasks/probes/culprits.h"
#include "checks/tasks/probes/record_store.h"
#include "host/file.h"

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
  if (status->state == ContainerState::exited) return {RecordState::exited};
  // The daemon's pids mean nothing to us unless it shares our PID namespace.
  if (status->pid > 0 && !exists(proc_path(status->pid, "")) && daemon.pid > 0 &&
      is_host_process(daemon.pid)) {
    return {.state = RecordState::no_process,
            .pid = status->pid,
            .detail = cat("there is no pid ", status->pid),
            .on_exit = status->on_exit};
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
    const bool ended =
        looks[index].state == RecordState::no_process || looks[index].state == RecordState::exited;
    if (entry == listed->end() || (ended && !entry->second)) {
      looks[index] = {RecordState::sound};
    }
  }
  return Done{};
}

// Docker's API does not tell that a `docker stop` is under way, which overrides the restart policy.
bool is_being_stopped(const std::string& docker_root, const std::string& id) {
  if (!is_container_id(id)) return false;
  const std::string config = read_file(cat(docker_root, "/containers/", id, "/config.v2.json")).value_or("");
  return Json::parse(config).value_or({})["HasBeenManuallyStopped"].boolean();
}

void add_causes(const StatusProbe& probe, RecordStore& store, std::vector<RecordLook>& looks,
                Deadline deadline) {
  add_task_states(probe, looks, deadline);
  std::optional<std::string> waits_for;
  for (std::size_t index = 0; index < looks.size(); ++index) {
    RecordLook& look = looks[index];
    if (look.state == RecordState::no_status) {
      const Record plain{probe.records[index].id, probe.records[index].sandbox};
      const Result<RecordStatus> status = store.statuses({&plain, 1}, deadline)[0];
      if (!status && !status.failed_with(ErrorKind::not_found)) look.state = RecordState::failed;
      look.plain_status_works = static_cast<bool>(status);
    } else if (probe.endpoint.kind == RuntimeKind::docker &&
               (look.state == RecordState::silent || look.state == RecordState::no_process)) {
      if (!waits_for) waits_for = docker_waits_for(probe.daemon.pid);
      look.waits_for = *waits_for;
      if (look.state == RecordState::no_process && is_being_stopped(probe.root_dir, probe.records[index].id))
        look.on_exit = {.auto_remove = look.on_exit.auto_remove};
    }
  }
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
  add_causes(probe, **store, looks, deadline.at_most(probe.patience));
  return looks;
}

}  // namespace

void add_record_handlers(Handlers& handlers) {
  handlers.add<StatusProbe>(look_at_records);
  handlers.add<ExitProbe>(read_exits);
  handlers.add<RemoveRequest>(remove_cri_record);
  handlers.add<ReplayExitRequest>(replay_exit);
}

}  // namespace watchdog::tasks
