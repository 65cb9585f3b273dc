#pragma once

#include <algorithm>

#include "../sim/simulation.h"
#include "base/text.h"
#include "checks/tasks/jobs.h"
#include "checks/tasks/workload.h"
#include "engine/repairs.h"

namespace watchdog::tasks {

// A pod with one container, and what is wrong with it.
struct FakePod {
  int number = 0;
  bool shim_alive = true;
  bool shim_frozen = false;
  bool shim_is_containers = false;
  bool shim_unreachable = false;
  bool has_tasks = true;
  bool has_child = true;
  bool process_alive = true;
  bool cgroup_frozen = false;
  bool sandboxed = false;
  bool traced = false;
  bool unkillable = false;
  bool signalled = false;
  std::optional<Time> runc_since;
  bool runc_holds_lock = true;
  std::string runc_verb = "kill";
  std::string hook;
  bool unmounting = false;
  bool cleaning_up = false;
  bool exit_unreported = false;
  std::optional<Time> plugin_since;
  std::string plugin_command = "ADD";
  RecordState record = RecordState::ok;
  std::vector<Time> asked;

  std::string name() const { return cat("default/pod-", number); }
  std::string uid() const { return cat("uid-", number); }
  std::string sandbox() const { return cat("sandbox-", number); }
  std::string container() const { return cat("container-", number); }
  ProcessId shim() const { return {1000 + number, 1}; }
  ProcessId runc() const { return {11000 + number, 1}; }
  ProcessId plugin() const { return {21000 + number, 1}; }
};

// One runtime that answers its list, with the tasks check watching it.
class BusyNode : public Simulation {
 public:
  static constexpr ProcessId daemon{500, 1};

  explicit BusyNode(
      int pod_count, const std::string& policy = "", bool once = false,
      RuntimeKind kind = RuntimeKind::containerd, AddModule add_other = [](Modules&) {})
      : Simulation({add_tasks_module, add_other}, policy, once),
        pods(static_cast<std::size_t>(pod_count)),
        kind_(kind) {
    for (FakePod& each : pods) each.number = static_cast<int>(&each - pods.data());
    discover();
    on<ProcessScanRequest>([this](const ProcessScanRequest&) { return scan(); });
    on<ShimProbe>([this](const ShimProbe& probe) { return shim_statuses(probe); });
    on<StatusProbe>([this](const StatusProbe& probe) { return statuses(probe); });
    on<KillRequest>([this](const KillRequest& request) { return kill({request.process}); });
    on<KillHelpersRequest>([this](const KillHelpersRequest& request) { return kill(request.processes); });
    on<RemoveRequest>([this](const RemoveRequest& request) -> Result<ActionReply> {
      removed.push_back(request.record.id);
      pod_with(request.record.id).record = RecordState::ok;
      return ActionReply{};
    });
  }

  void discover() {
    Runtime found{.name = kind_ == RuntimeKind::crio ? "crio" : "containerd",
                  .endpoint = {.kind = kind_, .socket = "/run/daemon.sock", .cri = CriApi::v1},
                  .process = daemon};
    found.health = Health::answering;
    for (const FakePod& each : pods) {
      found.inventory.sandboxes.push_back({each.sandbox(), each.name(), each.uid(), true});
      found.inventory.containers.push_back(
          {each.container(), each.sandbox(), "app", each.name(), each.uid(), ContainerState::running});
      node().pods[each.uid()] = {each.name()};
    }
    node().runtimes = {found};
    node().discovered = node().pods_settled = node().pods_current = true;
  }

  Runtime& runtime() { return node().runtimes.front(); }
  const Finding& finding() const { return report().findings.at(0); }
  void delete_pod(const FakePod& pod, Duration grace) { node().pods[pod.uid()].deleted_at = now() + grace; }

  std::vector<FakePod> pods;
  std::vector<int> killed;
  std::vector<std::string> removed;
  bool proc_is_readable = true;
  std::optional<std::vector<std::string>> manifests;

 private:
  FakePod& pod_with(const std::string& id) { return pods.at(std::stoul(id.substr(id.find('-') + 1))); }

  void end_pod(const FakePod& pod) {
    node().pods.erase(pod.uid());
    std::erase_if(runtime().inventory.sandboxes,
                  [&](const Sandbox& each) { return each.pod_uid == pod.uid(); });
    std::erase_if(runtime().inventory.containers,
                  [&](const Container& each) { return each.pod_uid == pod.uid(); });
  }

  ProcessInfo process_info(const FakePod& pod, ProcessId id, Time since) const {
    return {id,         now() - since, pod.unkillable ? 'D' : 'S',
            pod.traced, pod.signalled, cat("pid ", id.pid, " sleeps")};
  }

  OciCall oci_call(const FakePod& pod, Time since) const {
    return {.process = process_info(pod, pod.runc(), since),
            .caller = kind_ == RuntimeKind::crio ? daemon.pid : pod.shim().pid,
            .program = "/usr/sbin/runc",
            .verb = pod.runc_verb,
            .container = pod.container(),
            .may_last = pod.runc_verb == "checkpoint",
            .hook = pod.hook};
  }

  Result<ProcessScan> scan() const {
    if (!proc_is_readable) return Error{ErrorKind::denied, "/proc/1/root: Permission denied"};
    ProcessScan result;
    const bool has_shims = kind_ != RuntimeKind::crio;
    for (const FakePod& pod : pods) {
      if (pod.shim_alive && has_shims) {
        result.shims.push_back({.process = pod.shim(),
                                .age = now().time_since_epoch(),
                                .id = pod.shim_is_containers ? pod.container() : pod.sandbox(),
                                .containerd_namespace = "k8s.io",
                                .daemon_socket = "/var/run/daemon.sock",
                                .sandboxed = pod.sandboxed});
        if (pod.has_tasks)
          result.shims.back().tasks = {{pod.sandbox(), true}, {pod.container(), pod.process_alive}};
      }
      if (pod.runc_since && pod.runc_verb != "checkpoint")
        result.oci_calls.push_back(oci_call(pod, *pod.runc_since));
      if (pod.plugin_since && pod.plugin_command == "STATUS") {
        result.cni_calls.push_back({process_info(pod, pod.plugin(), *pod.plugin_since), daemon.pid, false,
                                    "/opt/cni/bin/calico", "STATUS"});
      } else if (pod.plugin_since) {
        result.cni_calls.push_back({process_info(pod, pod.plugin(), *pod.plugin_since), daemon.pid, false,
                                    "/opt/cni/bin/calico", pod.plugin_command, cat("unlisted-", pod.number),
                                    pod.name(), pod.uid()});
      }
    }
    return result;
  }

  Result<std::vector<ShimStatus>> shim_statuses(const ShimProbe& probe) {
    std::vector<ShimStatus> result;
    for (const Shim& shim : probe.shims) {
      FakePod& pod = pod_with(shim.id);
      pod.asked.push_back(now());
      ShimStatus& status =
          result.emplace_back(ShimStatus{.empty = !pod.has_tasks, .has_child = pod.has_child});
      if (pod.cgroup_frozen) status.frozen = {pod.container()};
      if (!pod.shim_alive) {
        status = {.answer = ShimAnswer::gone};
      } else if (pod.shim_unreachable) {
        status = {.answer = ShimAnswer::unreachable, .error = "Connection refused"};
      } else if (pod.shim_frozen || pod.unmounting || pod.cleaning_up ||
                 (pod.runc_since && pod.runc_holds_lock)) {
        reply_after(probe.timeout);
        status.answer = ShimAnswer::silent;
        status.unanswered = {pod.sandbox(), pod.container()};
        status.process = process_info(pod, pod.shim(), Time{});
        if (pod.runc_since) status.oci_call = oci_call(pod, *pod.runc_since - probe.timeout);
        if (pod.unmounting) status.mount_call = "an unmount";
        if (pod.exit_unreported) status.exited = {pod.container()};
        status.starting_or_ending = pod.cleaning_up;
        status.manifests = manifests;
      }
    }
    return result;
  }

  Result<std::vector<RecordStatus>> statuses(const StatusProbe& probe) {
    std::vector<RecordStatus> result;
    for (const Record& record : probe.records) {
      const RecordState state = record.sandbox ? RecordState::ok : pod_with(record.id).record;
      if (state == RecordState::silent) reply_after(probe.timeout);
      result.push_back({state == RecordState::no_process && !record.thorough ? RecordState::ok : state});
    }
    return result;
  }

  Result<ActionReply> kill(const std::vector<ProcessId>& processes) {
    for (const ProcessId process : processes) {
      FakePod& pod = pods.at(static_cast<std::size_t>(process.pid % 10000 - 1000));
      pod.signalled = pod.unkillable;
      if (pod.unkillable) return Error{ErrorKind::failed, "it outlives SIGKILL"};
      killed.push_back(process.pid);
      if (process == pod.shim()) pod.shim_alive = false;
      if (deletion_of(node(), pod.uid())) end_pod(pod);
      if (process == pod.runc()) pod.runc_since.reset();
      if (process == pod.plugin()) pod.plugin_since.reset();
    }
    return ActionReply{};
  }

  RuntimeKind kind_;
};

}  // namespace watchdog::tasks
