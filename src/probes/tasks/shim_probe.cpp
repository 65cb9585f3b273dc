#include <algorithm>
#include <set>

#include "base/text.h"
#include "probes/tasks/census.h"
#include "probes/tasks/culprits.h"
#include "probes/tasks/ttrpc.h"

namespace watchdog::tasks {
namespace {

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

void explain_silence(const Shim& shim, const ProcessStat& process, ShimLook& look) {
  look.answer = ShimAnswer::silent;
  look.process = examine(process);
  // A stopped shim would be silent with or without its runc.
  if (const auto call = process.state == 'T' ? std::nullopt : oldest_oci_call(shim.process.pid)) {
    look.oci_call = call->process;
    look.oci_call_may_last = call->may_last;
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
  return looks;
}

}  // namespace watchdog::tasks
