// From 1.7 on, containerd deletes every stopped task when it starts, before its CRI plugin has read the exit.
// The plugin then goes by the container's status file, and reports 255 if that still says "running". So we
// ask the shims, and write into that file what containerd itself would have written. It reads the file only
// when it starts.
#include <algorithm>
#include <cstdint>

#include "actions/actions.h"
#include "base/json.h"
#include "base/text.h"
#include "checks/tasks/probes/bundles.h"
#include "checks/tasks/probes/ttrpc.h"
#include "containerd.pb.h"
#include "host/abandon.h"
#include "host/proc.h"

namespace watchdog {
namespace {

void write_exit(const std::string& path, const task_api::StateResponse& task) {
  Json status = Json::parse(read_or_empty(path)).value_or({});
  const bool says_running = status["Version"].text() == "v1" && status["FinishedAt"].integer() == 0;
  if (!says_running || status["Pid"].integer() != task.pid() || task.status() != task_api::TASK_STOPPED)
    return;
  const auto seconds = std::clamp<std::int64_t>(task.exited_at().seconds(), 1, UINT32_MAX);
  status.set("FinishedAt", seconds * 1'000'000'000 + task.exited_at().nanos());
  status.set("Pid", 0).set("ExitCode", static_cast<std::int32_t>(task.exit_status()));
  // The daemon has to be restarted even if this fails.
  (void)write_atomically(path, status.dump(), 0600, Durability::cached);
}

void write_exits(const ContainerdFolders& containerd) {
  const std::string bundles = containerd.state + "/io.containerd.runtime.v2.task/k8s.io/";
  std::vector<tasks::Shim> shims;
  for (const std::string& id : list_folder(bundles).value_or({})) {
    const tasks::Bundle bundle = tasks::read_bundle(bundles + id);
    if (bundle.socket.empty() || contains(read_proc(bundle.init_pid, "cgroup"), id)) continue;
    // After an upgrade to containerd 2, a bundle may name a newer API than its shim speaks.
    for (int api = 2; api <= bundle.task_api; ++api)
      shims.push_back({.id = id, .socket = bundle.socket, .task_api = api, .tasks = {{.id = id}}});
  }
  const std::vector<tasks::Conversation> answers = tasks::ask_task_states(shims, Deadline(1s));
  for (std::size_t index = 0; index < answers.size(); ++index) {
    task_api::StateResponse task;
    if (answers[index].states.contains(0) && task.ParseFromString(answers[index].states.at(0)))
      write_exit(cat(containerd.root, "/io.containerd.grpc.v1.cri/containers/", shims[index].id, "/status"),
                 task);
  }
}

}  // namespace

// The restart must not wait for a disk that has stalled, or for a thread that cannot be had.
void save_exit_codes(const ContainerdFolders& containerd) {
  if (containerd.root.empty()) return;
  (void)run_or_abandon(containerd.root, 3s, [containerd] { write_exits(containerd); });
}

}  // namespace watchdog
