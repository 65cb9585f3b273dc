// Asks shims for the state of their tasks, and finds out from /proc why one is silent.
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "base/text.h"
#include "checks/tasks/probes/bundles.h"
#include "checks/tasks/probes/processes.h"
#include "checks/tasks/probes/ttrpc.h"
#include "host/proc.h"
#include "kubelet/yaml.h"

namespace watchdog::tasks {
namespace {

#ifdef SYS_newfstatat
constexpr int stat_call = SYS_newfstatat;
#else
constexpr int stat_call = SYS_fstatat64;
#endif

// One that should return at once goes before one that may last.
std::optional<OciCall> oldest_oci_call(int shim) {
  const auto rank = [](const OciCall& call) { return std::pair(!call.may_last, call.process.age); };
  std::optional<OciCall> oldest;
  for (const ProcessStat& child : living_children(shim)) {
    if (!is_helper_of(child.id.pid, shim)) continue;
    const std::optional<OciCall> call = as_oci_call(child, shim);
    if (call && (!oldest || rank(*call) > rank(*oldest))) oldest = call;
  }
  return oldest;
}

// Unmounting an overlay writes out all that is dirty on the disk below it, which can take minutes.
std::string mount_call_of(int pid) {
  for (const int thread : list_threads(pid)) {
    const std::int64_t number = number_at(read_proc(pid, thread, "syscall"), 0).value_or(-1);
    if (number == SYS_mount) return "a mount";
    // Before the unmount itself, containerd resolves the path and asks whether it is FUSE.
    if (number == SYS_umount2 || number == SYS_statfs || number == stat_call) return "an unmount";
  }
  for (const ProcessStat& child : living_children(pid)) {
    if (child.name.starts_with("fusermount") && is_helper_of(child.id.pid, pid)) return "an unmount";
  }
  return "";
}

void examine_tasks(const Shim& shim, ShimStatus& status) {
  for (const Task& task : shim.tasks) {
    const Result<ProcessStat> stat = read_process_stat(task.pid);
    const bool absent = !stat || stat->parent != shim.process.pid;
    const bool zombie = !absent && stat->state == 'Z' && stat->threads <= 1;
    if (task.pid > 0 && (absent || (zombie && stat->wait_status != SIGKILL)))
      status.exited.push_back(task.id);
    if (absent && std::ranges::count(status.unanswered, task.id) > 0) status.starting_or_ending = true;
  }
}

// Nothing if any file is unclear, since that could be the manifest of a pod that is still wanted.
std::optional<std::vector<std::string>> read_manifests(const std::string& folder) {
  const Result<std::vector<std::string>> files = list_folder(folder);
  if (!files) return std::nullopt;
  std::vector<std::string> pods;
  for (const std::string& file : *files) {
    if (file.starts_with('.')) continue;
    const Json pod = parse_yaml(read_or_empty(cat(folder, '/', file))).value_or({});
    const std::string name = pod["metadata"]["name"].text();
    const std::string pod_namespace = pod["metadata"]["namespace"].text();
    if (name.empty()) return std::nullopt;
    pods.push_back(cat(pod_namespace.empty() ? "default" : pod_namespace, '/', name));
  }
  return pods;
}

void explain_silence(const Shim& shim, const ProcessStat& process, ShimStatus& status) {
  status.answer = ShimAnswer::silent;
  status.process = inspect_process(process);
  // The processes of a sandbox in a VM are out of sight.
  if (!shim.sandboxed) examine_tasks(shim, status);
  if (process.state == 'T') {
    // A stopped shim would be silent whatever it was doing.
    status.starting_or_ending = false;
  } else {
    status.oci_call = oldest_oci_call(shim.process.pid);
    status.mount_call = mount_call_of(shim.process.pid);
  }
  // Only there does the runtime write these annotations itself.
  if (shim.containerd_namespace != "k8s.io") return;
  BundlePod pod = read_bundle_pod(shim.bundle);
  status.pod = std::move(pod.name);
  status.pod_uid = std::move(pod.uid);
}

ShimStatus judge(const Shim& shim, const Conversation& conversation,
                 const std::set<std::string>& frozen_before) {
  ShimStatus status;
  for (std::size_t index = 0; index < conversation.answers.size(); ++index) {
    const Task& task = shim.tasks[index];
    if (conversation.answers[index] == TaskAnswer::none) status.unanswered.push_back(task.id);
    // Frozen both before and after the answer, so that it is not just being paused or resumed.
    if (conversation.answers[index] == TaskAnswer::running && frozen_before.contains(task.id) &&
        is_frozen(task.freezers)) {
      status.frozen.push_back(task.id);
    }
  }
  status.empty = std::ranges::count(conversation.answers, TaskAnswer::absent) == std::ssize(shim.tasks);
  if (status.unanswered.empty() && !status.empty) return status;

  const Result<ProcessStat> process = read_process_stat(shim.process.pid);
  if (!process || !is_alive(shim.process)) return {.answer = ShimAnswer::gone};
  if (conversation.error) return {.answer = ShimAnswer::unreachable, .error = conversation.error->message};
  if (status.empty) {
    // It knows a new task only once the root file system is mounted and `runc create` has returned.
    status.empty = !oldest_oci_call(shim.process.pid) && mount_call_of(shim.process.pid).empty();
    status.has_child = !living_children(shim.process.pid).empty();
  } else {
    explain_silence(shim, *process, status);
  }
  return status;
}

}  // namespace

Result<std::vector<ShimStatus>> probe_shims(const ShimProbe& probe, Deadline deadline) {
  std::set<std::string> frozen;
  for (const Shim& shim : probe.shims) {
    for (const Task& task : shim.tasks) {
      if (is_frozen(task.freezers)) frozen.insert(task.id);
    }
  }
  // Their silence counts only if they were given all of their time.
  if (deadline.left() < probe.timeout) return Error{ErrorKind::local, "the probe itself was too slow"};
  const std::vector<Conversation> conversations = ask_task_states(probe.shims, Deadline(probe.timeout));
  std::vector<ShimStatus> statuses;
  for (std::size_t index = 0; index < conversations.size(); ++index) {
    const std::optional<Error>& error = conversations[index].error;
    if (error && could_not_probe(*error)) return *error;
    statuses.push_back(judge(probe.shims[index], conversations[index], frozen));
  }
  if (std::ranges::count(statuses, ShimAnswer::silent, &ShimStatus::answer) == 0) return statuses;
  const auto manifests = read_manifests(probe.static_pod_path);
  for (ShimStatus& status : statuses) {
    if (status.answer == ShimAnswer::silent) status.manifests = manifests;
  }
  return statuses;
}

}  // namespace watchdog::tasks
