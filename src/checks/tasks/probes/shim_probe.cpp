#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "base/text.h"
#include "checks/tasks/probes/census.h"
#include "checks/tasks/probes/culprits.h"
#include "checks/tasks/probes/ttrpc.h"
#include "host/file.h"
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
  for (const std::string& thread : list_folder(proc_path(pid, "task")).value_or({})) {
    const std::string call = read_file(proc_path(pid, cat("task/", thread, "/syscall"))).value_or("");
    const std::int64_t number = parse_integer(call.substr(0, call.find(' '))).value_or(-1);
    if (number == SYS_mount) return "a mount";
    // Before the unmount itself, containerd resolves the path and asks whether it is FUSE.
    if (number == SYS_umount2 || number == SYS_statfs || number == stat_call) return "an unmount";
  }
  for (const ProcessStat& child : living_children(pid)) {
    if (child.name.starts_with("fusermount") && is_helper_of(child.id.pid, pid)) return "an unmount";
  }
  return "";
}

// The last field of a zombie's stat is its wait status.
bool died_of_sigkill(int zombie) {
  return trim(read_file(proc_path(zombie, "stat")).value_or("")).ends_with(cat(' ', SIGKILL));
}

void examine_tasks(const Shim& shim, ShimLook& look) {
  for (const Task& task : shim.tasks) {
    const Result<ProcessStat> stat = read_process_stat(task.pid);
    const bool absent = !stat || stat->parent != shim.process.pid;
    const bool zombie = !absent && stat->state == 'Z' && stat->threads <= 1;
    if (task.pid > 0 && (absent || (zombie && !died_of_sigkill(task.pid)))) look.exited.push_back(task.id);
    if (absent && std::ranges::count(look.unanswered, task.id) > 0) look.starting_or_ending = true;
  }
}

// Nothing if any file is unclear, since that could be the manifest of a pod that is still wanted.
std::optional<std::vector<std::string>> read_manifests(const std::string& folder) {
  const Result<std::vector<std::string>> files = list_folder(folder);
  if (!files) return std::nullopt;
  std::vector<std::string> pods;
  for (const std::string& file : *files) {
    if (file.starts_with('.')) continue;
    const Json pod = parse_yaml(read_file(cat(folder, '/', file)).value_or("")).value_or({});
    const std::string name = pod["metadata"]["name"].text();
    const std::string pod_namespace = pod["metadata"]["namespace"].text();
    if (name.empty()) return std::nullopt;
    pods.push_back(cat(pod_namespace.empty() ? "default" : pod_namespace, '/', name));
  }
  return pods;
}

void explain_silence(const Shim& shim, const ProcessStat& process, ShimLook& look) {
  look.answer = ShimAnswer::silent;
  look.process = examine(process);
  // The processes of a sandbox in a VM are out of sight.
  if (!shim.sandboxed) examine_tasks(shim, look);
  if (process.state == 'T') {
    // A stopped shim would be silent whatever it was doing.
    look.starting_or_ending = false;
  } else {
    look.oci_call = oldest_oci_call(shim.process.pid);
    look.mount_call = mount_call_of(shim.process.pid);
  }
  // Only there does the runtime write these annotations itself.
  if (shim.containerd_namespace != "k8s.io") return;
  BundlePod pod = read_bundle_pod(shim.bundle);
  look.pod = std::move(pod.name);
  look.pod_uid = std::move(pod.uid);
}

ShimLook judge(const Shim& shim, const Conversation& conversation,
               const std::set<std::string>& frozen_before) {
  ShimLook look;
  for (std::size_t index = 0; index < conversation.answers.size(); ++index) {
    const Task& task = shim.tasks[index];
    if (conversation.answers[index] == TaskAnswer::none) look.unanswered.push_back(task.id);
    // Frozen both before and after the answer, so that it is not just being paused or resumed.
    if (conversation.answers[index] == TaskAnswer::running && frozen_before.contains(task.id) &&
        is_frozen(task.freezers)) {
      look.frozen.push_back(task.id);
    }
  }
  look.empty = std::ranges::count(conversation.answers, TaskAnswer::absent) == std::ssize(shim.tasks);
  if (look.unanswered.empty() && !look.empty) return look;

  const Result<ProcessStat> process = read_process_stat(shim.process.pid);
  if (!process || !is_alive(shim.process)) return {.answer = ShimAnswer::gone};
  if (conversation.error) return {.answer = ShimAnswer::unreachable, .error = conversation.error->message};
  if (look.empty) {
    // It knows a new task only once the root file system is mounted and `runc create` has returned.
    look.empty = !oldest_oci_call(shim.process.pid) && mount_call_of(shim.process.pid).empty();
    look.has_child = !living_children(shim.process.pid).empty();
  } else {
    explain_silence(shim, *process, look);
  }
  return look;
}

}  // namespace

Result<std::vector<ShimLook>> look_at_shims(const ShimProbe& probe, Deadline deadline) {
  std::set<std::string> frozen;
  for (const Shim& shim : probe.shims) {
    for (const Task& task : shim.tasks) {
      if (is_frozen(task.freezers)) frozen.insert(task.id);
    }
  }
  // Their silence counts only if they were given all of their time.
  if (deadline.left() < probe.patience) return Error{ErrorKind::local, "the probe itself was too slow"};
  const std::vector<Conversation> conversations = ask_task_states(probe.shims, Deadline(probe.patience));
  std::vector<ShimLook> looks;
  for (std::size_t index = 0; index < conversations.size(); ++index) {
    const std::optional<Error>& error = conversations[index].error;
    if (error && could_not_probe(*error)) return *error;
    looks.push_back(judge(probe.shims[index], conversations[index], frozen));
  }
  if (std::ranges::count(looks, ShimAnswer::silent, &ShimLook::answer) == 0) return looks;
  const auto manifests = read_manifests(probe.static_pod_path);
  for (ShimLook& look : looks) {
    if (look.answer == ShimAnswer::silent) look.manifests = manifests;
  }
  return looks;
}

}  // namespace watchdog::tasks
