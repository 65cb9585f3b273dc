#include "checks/pods/stuck_pod.h"

#include <algorithm>

#include "base/text.h"
#include "checks/kubelet/outage.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/mounts/reasons.h"
#include "checks/pods/keys.h"
#include "checks/pods/reasons.h"
#include "checks/resources/reasons.h"
#include "checks/tasks/reasons.h"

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
  if (!remains.folder.open_volume.empty()) {
    return Wait{cat("the kubelet to go through the files of volume ", remains.folder.open_volume),
                context.policy.duration(max_wait_key)};
  }
  if (remains.folder.volumes.empty()) return std::nullopt;
  return Wait{"its volumes to be unmounted: " + shorten(join(remains.folder.volumes, ", "), 200),
              volume_timeout};
}

std::string kubelet_unit(const NodeView& node) {
  return node.kubelet && !node.kubelet->unit.empty() ? node.kubelet->unit : "kubelet.service";
}

std::vector<std::string> describe(const Remains& remains) {
  std::vector<std::string> lines;
  lines.push_back(remains.ids.empty()
                      ? remains.listed ? "the runtime has no trace of it" : "the runtime could not be asked"
                      : cat("the runtime lists ",
                            count_of(static_cast<std::size_t>(remains.sandboxes), "sandbox record"), " and ",
                            count_of(static_cast<std::size_t>(remains.containers), "container record"), ", ",
                            remains.running, " of them running"));
  if (!remains.folder.volumes.empty()) {
    lines.push_back("volumes not yet removed: " + shorten(join(remains.folder.volumes, ", "), 400));
  }
  if (remains.blocked) lines.push_back(remains.blocked->description);
  return lines;
}

Finding pod_finding(const std::string& uid, const std::string& pod, std::string message,
                    const Remains& remains) {
  Finding finding = make_finding(reasons::PodStuckTerminating, "pod/" + uid, std::move(message), "");
  finding.pod = pod;
  finding.pod_uid = uid;
  finding.evidence = describe(remains);
  return finding;
}

// A check rules something out only if it ran and could tell.
bool has_verdict(const Context& context, const CheckInfo& check) {
  bool found = false;
  for (const CheckStatus& status : context.previous.checks) {
    if (status.check != check || !serves_kubelet(context.node, status.runtime)) continue;
    if (status.verdict == Verdict::unknown || status.idle) return false;
    // The streak of the other checks may be that of another pod.
    if (status.streak > 0 && (check == checks::list || check == checks::kubelet)) return false;
    found = true;
  }
  return found;
}

// Whether the pod's shim has answered since then, or it has none.
bool has_shim_answered(const Context& context, const Remains& remains, Time since) {
  if (remains.running == 0) return true;
  for (const Runtime& runtime : context.node.runtimes) {
    for (const std::string& id : remains.ids) {
      const auto answer = runtime.shim_answered_at.find(id);
      if (answer != runtime.shim_answered_at.end() && answer->second >= since) return true;
    }
  }
  return false;
}

std::optional<Finding> find_stopped_daemon(const Context& context) {
  const NodeView& node = context.node;
  const Runtime* runtime = kubelet_runtime(node);
  if (runtime != nullptr && runtime->health == Health::stopped) {
    return Finding{.message = runtime->name + " has been stopped", .remedy = "start " + runtime->unit};
  }
  // Kubeconfig= may stand in for a kubelet that runs where discovery does not look.
  if (node.kubelet ? node.kubelet->process.pid == 0 : context.policy.text(kubeconfig_key).empty()) {
    return Finding{.message = "the kubelet is not running", .remedy = "start " + kubelet_unit(node)};
  }
  return std::nullopt;
}

}  // namespace

Remains find_remains(const NodeView& node, std::string_view pod_uid) {
  Remains remains;
  for (const Runtime& runtime : node.runtimes) {
    if (!serves_kubelet(node, runtime.name)) continue;
    remains.listed = remains.listed || runtime.listed_at || runtime.health == Health::answering;
    const auto count = [&](const auto& record, std::size_t& total, bool running) {
      if (record.pod_uid != pod_uid || std::ranges::count(remains.ids, record.id) > 0) return;
      ++total;
      remains.running += running ? 1 : 0;
      remains.ids.push_back(record.id);
      remains.pod = record.pod;
    };
    for (const Sandbox& sandbox : runtime.inventory.sandboxes) {
      count(sandbox, remains.sandboxes, sandbox.ready);
      if (sandbox.pod_uid == pod_uid && sandbox.ready) remains.sandbox_ready = true;
    }
    for (const Container& container : runtime.inventory.containers) {
      const bool running = container.state == ContainerState::running;
      count(container, remains.containers, running);
      if (container.pod_uid != pod_uid) continue;
      remains.container_names.insert(container.name);
      if (running) remains.running_containers[container.name] = container.id;
    }
  }
  return remains;
}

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

std::optional<Finding> find_blocker(const Context& context, std::string_view pod_uid) {
  if (const Finding* fault = find_pod_fault(context, pod_uid)) return *fault;
  if (const Finding* outage = find_runtime_outage(context)) return *outage;
  if (const Finding* outage = kubelet::find_kubelet_outage(context)) return *outage;
  return find_stopped_daemon(context);
}

std::optional<Finding> find_cause(const Context& context, std::string_view pod_uid, const Remains& remains) {
  if (auto blocker = find_blocker(context, pod_uid)) return blocker;
  if (remains.blocked) {
    return Finding{.pid = remains.blocked->pid,
                   .message = remains.blocked->description + ", where no signal can end it",
                   .remedy = cat("see in /proc/", remains.blocked->pid,
                                 "/stack what it waits for, and restore that device or server, or reboot")};
  }
  // Only an older kernel refuses to remove a folder that is mounted in another namespace.
  for (const Finding& leak : context.previous.findings) {
    if (leak.reason == reasons::MountLeaked && leak.pod_uid == pod_uid) return leak;
  }
  const Finding* shared = find_critical(context, {reasons::DiskFull, reasons::PidsLow, reasons::FdsLow,
                                                  reasons::DaemonStarved, reasons::PlegStalled});
  return shared != nullptr ? std::optional(*shared) : std::nullopt;
}

bool only_finalizers_hold(const Context& context, const ApiPod& pod, const Remains& remains) {
  // A forced deletion releases the pod too, while it may still run.
  const Runtime* runtime = kubelet_runtime(context.node);
  const bool runs = remains.running > 0 && runtime != nullptr && runtime->health == Health::answering;
  return !pod.finalizers.empty() && pod.released && !runs && find_pod_fault(context, pod.uid) == nullptr;
}

Finding stuck_finding(const Context& context, const ApiPod& pod, const Remains& remains) {
  const auto overdue =
      std::chrono::floor<std::chrono::seconds>(context.now - pod.deleted_at.value_or(context.now));
  Finding finding = pod_finding(
      pod.uid, pod.name,
      cat(pod.name, " is still terminating ", Duration(overdue), " after its grace period"), remains);
  finding.since = pod.deleted_at;
  finding.goal = Goal::pod_ends;
  if (!pod.finalizers.empty()) finding.evidence.push_back("finalizers: " + join(pod.finalizers, ", "));
  return finding;
}

void blame_finalizers(const ApiPod& pod, Finding& finding) {
  const std::string names = shorten(join(pod.finalizers, ", "), 400);
  finding.severity = Severity::warning;
  finding.message += cat(", held by the finalizer", pod.finalizers.size() == 1 ? " " : "s ", names);
  finding.cause = cat("the node has done its part; the controller that owns ", names, " has not");
  finding.remedy = cat("check that the controller behind ", names, " is running, and read its log");
}

void list_ruled_out(const Context& context, const ApiPod& pod, const Remains& remains, Time since,
                    Finding& finding) {
  std::vector<std::string> ruled_out;
  std::vector<std::string> unchecked;
  const auto sort = [&](bool checked, const char* what) {
    (checked ? ruled_out : unchecked).emplace_back(what);
  };
  sort(has_verdict(context, checks::list), "an unresponsive runtime");
  const bool tasks = has_verdict(context, checks::tasks);
  const Runtime* runtime = kubelet_runtime(context.node);
  sort(tasks && has_shim_answered(context, remains, since), "a wedged shim, a hung runc, a ghost container");
  sort(tasks && runtime != nullptr && !runtime->runs_cni_plugin, "a hung CNI plugin");
  sort(has_verdict(context, checks::mounts) && remains.volumes_known && remains.folder.volumes.empty(),
       "a busy volume or rootfs, a hung mount");
  sort(remains.processes_known, "a process in state D");
  sort(has_verdict(context, checks::kubelet), "an unresponsive kubelet");
  // With a grace period left in the object, it is the kubelet that the API server waits for.
  sort(pod.finalizers.empty() || !pod.released, "a finalizer");

  finding.cause = cat(remains.error ? remains.error->quote() : "unknown",
                      "; ruled out: ", ruled_out.empty() ? "nothing" : join(ruled_out, ", "));
  if (!unchecked.empty()) finding.cause += "; not checked: " + join(unchecked, ", ");
  const std::string unit = kubelet_unit(context.node);
  const std::string_view name = base_name(pod.name);
  finding.remedy = cat(remains.error ? "mend what that error names; for more, " : "",
                       "read the kubelet's account: journalctl -u ", unit, " | grep -F -e ", pod.uid, " -e ",
                       name, "; if it has stopped trying, restart ", unit);
}

void quote_error(const Remains& remains, Finding& finding) {
  if (!remains.error || contains(finding.cause, remains.error->text)) return;
  const bool has_culprit = finding.cause_reason || finding.pid != 0;
  if (has_culprit || (!finding.cause.empty() && !remains.error->is_specific)) {
    finding.evidence.push_back(remains.error->quote());
    return;
  }
  finding.cause += cat(finding.cause.empty() ? "" : "; ", remains.error->quote());
  finding.remedy = "mend what that error names; the kubelet tries again by itself";
}

Finding failed_stop_finding(const std::string& uid, const FailedStop& failure, const Remains& remains) {
  const std::string& pod = failure.pod.empty() ? remains.pod : failure.pod;
  const Duration length = std::chrono::floor<std::chrono::seconds>(failure.last - failure.first);
  Finding finding = pod_finding(
      uid, pod,
      cat("the kubelet has failed for ", length, " to ",
          failure.unmount ? "tear down the volumes of " : "stop ", pod.empty() ? "pod " + uid : pod),
      remains);
  finding.severity = Severity::warning;
  finding.since = failure.first;
  return finding;
}

Finding lingering_finding(const std::string& uid, const Remains& remains, std::string_view why_unknown) {
  const std::string& pod = remains.pod;
  Finding finding = pod_finding(
      uid, pod,
      cat(pod.empty() ? "pod " + uid : pod,
          " is not running, yet the kubelet has not removed its volumes; whether it was deleted, and when, "
          "cannot be known without the API server"),
      remains);
  finding.severity = Severity::warning;
  finding.evidence.push_back(cat("no API server: ", why_unknown));
  finding.remedy = "search the kubelet's log for " + uid;
  return finding;
}

}  // namespace watchdog::pods
