#include <future>

#include "base/json.h"
#include "base/text.h"
#include "clients/docker.h"
#include "probes/tasks/record_store.h"

namespace watchdog::tasks {
namespace {

// After this long an inspect is waited for on a thread of its own, beside the next ones.
constexpr Duration quick_answer = 200ms;

class DockerRecords : public RecordStore {
 public:
  explicit DockerRecords(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  std::vector<Result<RecordStatus>> statuses(std::span<const Record> records, Deadline deadline) override {
    std::vector<Result<RecordStatus>> statuses;
    std::map<std::size_t, std::future<Result<RecordStatus>>> slow;
    for (const Record& record : records) {
      statuses.push_back(slow.empty() ? inspect(record.id, deadline.at_most(quick_answer))
                                      : Error{ErrorKind::timeout});
      if (!statuses.back().failed_with(ErrorKind::timeout)) continue;
      slow[statuses.size() - 1] =
          std::async(std::launch::async | std::launch::deferred,
                     [this, id = record.id, deadline] { return inspect(id, deadline); });
    }
    for (auto& [index, status] : slow) statuses[index] = status.get();
    return statuses;
  }

  Result<std::map<std::string, bool>> list(Deadline deadline) override {
    const Result<Json> containers =
        ask_docker_for_json(endpoint_, {.target = "/containers/json?all=1"}, deadline);
    if (!containers) return containers.error();
    std::map<std::string, bool> running;
    for (const Json& each : containers->items())
      running[each["Id"].text()] = each["State"].text() == "running";
    return running;
  }

  // Removing a Docker container also deletes what it wrote. One that only lost its process is stopped
  // instead.
  Result<ActionReply> remove(const Record& record, RecordState state, Deadline deadline) override {
    const bool stop = state == RecordState::no_process;
    const HttpRequest request{.method = stop ? "POST" : "DELETE",
                              .target = cat("/containers/", record.id, stop ? "/kill" : "?force=1")};
    const Result<std::string> reply = ask_docker(endpoint_, request, deadline);
    if (!reply) return reply.error();
    return ActionReply{
        stop ? "had Docker mark it as exited; its files are kept, and no restart policy starts it"
             : "removed its record"};
  }

 private:
  Result<RecordStatus> inspect(const std::string& id, Deadline deadline) const {
    const Result<Json> container =
        ask_docker_for_json(endpoint_, {.target = cat("/containers/", id, "/json")}, deadline);
    if (!container) return container.error();
    const Json& state = (*container)["State"];
    if (state["Status"].text() == "exited") return RecordStatus{ContainerState::exited};
    if (state["Status"].text() != "running") return RecordStatus{};
    return RecordStatus{ContainerState::running, static_cast<int>(state["Pid"].integer())};
  }

  Endpoint endpoint_;
};

}  // namespace

std::unique_ptr<RecordStore> open_docker_records(const Endpoint& endpoint) {
  return std::make_unique<DockerRecords>(endpoint);
}

}  // namespace watchdog::tasks
