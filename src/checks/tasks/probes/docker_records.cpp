#include <future>

#include "base/json.h"
#include "base/text.h"
#include "checks/tasks/probes/record_store.h"
#include "clients/docker.h"

namespace watchdog::tasks {
namespace {

// After this long an inspect is waited for on a thread of its own, beside the next ones.
constexpr Duration quick_answer = 200ms;

bool has_process(std::string_view state) {
  return state == "running" || state == "paused";
}

ExitPolicy exit_policy_of(const Json& container) {
  const Json& policy = container["HostConfig"]["RestartPolicy"];
  const std::string name = policy["Name"].text();
  const std::int64_t max_retries = policy["MaximumRetryCount"].integer();
  const bool always = name == "always" || name == "unless-stopped";
  const bool retries_left = max_retries == 0 || container["RestartCount"].integer() < max_retries;
  return {always, always || (name == "on-failure" && retries_left),
          container["HostConfig"]["AutoRemove"].boolean()};
}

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
      running[each["Id"].text()] = has_process(each["State"].text());
    return running;
  }

 private:
  Result<RecordStatus> inspect(const std::string& id, Deadline deadline) const {
    const Result<Json> container =
        ask_docker_for_json(endpoint_, {.target = cat("/containers/", id, "/json")}, deadline);
    if (!container) return container.error();
    const Json& state = (*container)["State"];
    if (state["Status"].text() == "exited") return RecordStatus{ContainerState::exited};
    if (!has_process(state["Status"].text())) return RecordStatus{};
    return RecordStatus{ContainerState::running, static_cast<int>(state["Pid"].integer()),
                        exit_policy_of(*container)};
  }

  Endpoint endpoint_;
};

}  // namespace

std::unique_ptr<RecordStore> open_docker_records(const Endpoint& endpoint) {
  return std::make_unique<DockerRecords>(endpoint);
}

}  // namespace watchdog::tasks
