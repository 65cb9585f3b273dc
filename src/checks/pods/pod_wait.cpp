#include "checks/pods/pod_wait.h"

#include <algorithm>

#include "base/text.h"
#include "checks/pods/keys.h"

namespace watchdog::pods {
namespace {

// The kubelet's podAttachAndMountTimeout, which is also just over its timeout for a call to a CSI driver.
constexpr Duration volume_timeout = 2min + 3s;

Duration request_timeout(const Context& context) {
  return context.node.kubelet.value_or(Kubelet{}).settings.runtime_request_timeout;
}

// A deletion does not cancel a start. The kubelet makes the sandbox, and then for one container after another
// pulls the image, starts it and runs its postStart hook. It updates the pod's status only after all that.
std::optional<Wait> find_start_wait(const Context& context, const PodStatus& status, const Remains& remains) {
  const bool any_runs = !remains.running_containers.empty();
  for (const ContainerStatus& container : status.containers) {
    const std::string name = "container " + container.name;
    const auto running = remains.running_containers.find(container.name);
    if (running != remains.running_containers.end()) {
      if (container.has_post_start && running->second != container.id)
        return Wait{.what = "the postStart hook of " + name, .limit = forever, .on_node = false};
      if (container.blocks_later_ones) break;
      continue;
    }
    // One that ran when the status was written is either being restarted, or has ended before the others.
    if (container.finished || (!container.waiting && (any_runs || !remains.sandbox_ready))) continue;
    if (!remains.sandbox_ready)
      return Wait{"its volumes to be mounted and its sandbox to be made", 2 * request_timeout(context)};
    const bool has_image = remains.container_names.contains(container.name);
    if (container.pull_policy == "Always" || (container.pull_policy != "Never" && !has_image)) {
      // One that has just run has its layers, so the registry is only asked whether the tag has moved.
      const Duration limit =
          container.crash_looping ? 2 * request_timeout(context) : context.policy.duration(max_wait_key);
      return Wait{.what = cat("the pull of image ", container.image, ", or for the pulls queued before it"),
                  .limit = limit,
                  .on_node = false};
    }
    if (container.waiting) return Wait{name + " to be created and started", 2 * request_timeout(context)};
  }
  return std::nullopt;
}

std::optional<Wait> find_stop_wait(const Context& context, const PodStatus& status, const Remains& remains) {
  if (!remains.running_containers.empty()) {
    // Older kubelets give a container its whole grace period again after its preStop hook. The call that
    // stops it may then take as long as any other.
    const bool hook = std::ranges::any_of(status.containers, &ContainerStatus::has_pre_stop);
    return Wait{cat("its ", hook ? "preStop hooks and " : "", "containers to end; the grace period of ",
                    status.grace, " counts from when the kubelet began to stop them"),
                (hook ? 2 : 1) * status.grace + request_timeout(context)};
  }
  if (!status.terminal && remains.sandboxes > 0)
    return Wait{"the runtime to stop its sandbox and remove its network", request_timeout(context)};
  if (!remains.open_volume.empty()) {
    return Wait{cat("the kubelet to go through the files of volume ", remains.open_volume),
                context.policy.duration(max_wait_key)};
  }
  if (remains.volumes.empty()) return std::nullopt;
  return Wait{"its volumes to be unmounted: " + shorten(join(remains.volumes, ", "), 200), volume_timeout};
}

}  // namespace

std::optional<Wait> find_wait(const Context& context, const ApiPod& pod, const PodStatus& status,
                              const Remains& remains, Time progress) {
  if (remains.blocked) return std::nullopt;  // No signal ends it, whatever else the pod waits for.
  std::optional<Wait> wait = status.stopping ? std::nullopt : find_start_wait(context, status, remains);
  if (!wait) wait = find_stop_wait(context, status, remains);
  if (!wait) return wait;
  wait->since = std::max(progress, pod.deleted_at.value_or(context.now) - status.grace);
  if (status.changed <= context.wall)
    wait->since = std::max(wait->since, context.now - (context.wall - status.changed));
  return wait;
}

}  // namespace watchdog::pods
