#include "checks/tasks/shim_monitor.h"

#include <algorithm>
#include <utility>

#include "base/path.h"
#include "base/text.h"
#include "checks/tasks/keys.h"
#include "checks/tasks/reasons.h"

namespace watchdog::tasks {
namespace {

constexpr int slots = 10;
constexpr std::size_t shims_per_job = 128;
constexpr Duration job_margin = 2s;
// Each question to a wedged shim costs it a goroutine or a place in its backlog, for good.
constexpr int max_quick_probes = 120;

const Runtime* daemon_of(const NodeView& node, const Shim& shim) {
  for (const Runtime& runtime : node.runtimes) {
    if (without_var(runtime.endpoint.socket) == without_var(shim.daemon_socket)) return &runtime;
  }
  // The endpoint may be a proxy, and Docker may run a containerd of its own.
  for (const Runtime& runtime : node.runtimes) {
    if (is_within(without_var(shim.bundle), without_var(runtime.state_dir))) return &runtime;
  }
  return nullptr;
}

const Runtime* runtime_of(const NodeView& node, const Shim& shim, const Runtime* daemon) {
  for (const Runtime& runtime : node.runtimes) {
    const bool above_daemon = daemon == nullptr || runtime.depends_on == daemon->name;
    if (above_daemon && runtime.owns_namespace(shim.containerd_namespace)) return &runtime;
  }
  return daemon;
}

bool is_suspect(const TrackedShim& tracked) {
  return tracked.is_silent() || tracked.misses.count > 0 || tracked.frozen.count > 0 ||
         tracked.empty.count > 0;
}

// An old shim that is empty at its first probe is leaked, unless it is merely about to exit.
bool may_be_leaked(const Context& context, const TrackedShim& tracked) {
  return tracked.always_empty && tracked.empty.count == 1 &&
         context.now - tracked.started >= context.policy.duration(leak_limit);
}

// What a silent shim holds its task's lock for, other than a call of runc that should return at once.
std::string harmless_wait(const ShimStatus& status, Duration silence) {
  if (status.oci_call && !status.oci_call->may_last) return "";
  if (status.oci_call) {
    return cat('"', base_name(status.oci_call->program), ' ', status.oci_call->verb, "\" (pid ",
               status.oci_call->process.id.pid, ')');
  }
  if (!status.mount_call.empty()) return status.mount_call;
  // It drains the container's output and retries a busy unmount, each for a bounded time.
  return status.starting_or_ending && silence < 2 * usual_transition ? "a container's start or cleanup" : "";
}

// A pod that was force-deleted, or a static pod whose manifest is gone, has no deletionTimestamp.
bool is_unwanted(const NodeView& node, const TrackedShim& tracked, const ShimStatus& status) {
  const Runtime* runtime = node.find_runtime(tracked.runtime);
  if (runtime == nullptr) return false;
  // On a busy node, a container may get a shim of its own beside its sandbox's.
  const Sandbox* sandbox = sandbox_of(*runtime, tracked.shim.id);
  if (sandbox == nullptr) return false;
  if (sandbox->source == "api") return node.pods_current && !node.pods.contains(sandbox->pod_uid);
  // The kubelet appends the node's name to the one in the manifest.
  const auto defines = [&](const std::string& name) { return sandbox->pod.starts_with(name + '-'); };
  return sandbox->source == "file" && status.manifests && std::ranges::none_of(*status.manifests, defines);
}

// A failing daemon's restart waits for the verdict on its shims.
bool is_urgent(const Context& context, const TrackedShim& tracked) {
  const Runtime* daemon = context.node.find_runtime(tracked.daemon);
  return tracked.silences.count > 0 && tracked.silences.count < silences_to_block_a_restart &&
         daemon != nullptr && daemon->health == Health::failing;
}

}  // namespace

void ShimMonitor::advance(Context& context) {
  const CheckPolicy settings = context.settings(checks::tasks);
  if (context.policy_changed) {
    rescan_now();
    probe_all(context.now);
  }
  if (scan_.due(context, scan_interval(context))) start_scan(context);

  // Young calls and empty shims come with every pod that starts or ends.
  const auto is_slow = [&settings](const auto& call) { return call.process.age >= settings.timeout; };
  bool following_up = std::ranges::any_of(oci_calls_, is_slow) || std::ranges::any_of(cni_calls_, is_slow);
  std::vector<TrackedShim*> urgent;
  std::vector<TrackedShim*> batch;
  for (auto& [pid, tracked] : shims_) {
    following_up = following_up || (is_suspect(tracked) && tracked.empty.count != 1);
    if (tracked.in_flight) continue;
    if (tracked.due > context.now) {
      const bool out_of_turn = tracked.asked_at >= tracked.due - settings.timeout;
      if (out_of_turn) context.wake_at(tracked.due + alert_tick);
      continue;
    }
    (is_urgent(context, tracked) ? urgent : batch).push_back(&tracked);
    if (batch.size() == shims_per_job) probe(context, settings.timeout, std::exchange(batch, {}));
    if (urgent.size() == shims_per_job) probe(context, settings.timeout / 2, std::exchange(urgent, {}));
  }
  if (!urgent.empty()) probe(context, settings.timeout / 2, urgent);
  if (!batch.empty()) probe(context, settings.timeout, batch);
  context.keep_pace(following_up ? settings.timeout : settings.period);
  watch_locks(context);
  track_common_causes(context);
}

void ShimMonitor::track_common_causes(const Context& context) {
  for (const Finding& finding : context.previous.findings) {
    if (finding.subject.starts_with(checks::common_cause_prefix))
      common_causes_[std::string(text_after(finding.subject, "/"))] = context.now;
  }
  const Duration kept =
      context.confirmation(std::min(usual_transition, context.policy.duration(oci_call_limit)));
  std::erase_if(common_causes_, [&](const auto& entry) { return context.now >= entry.second + kept; });
}

void ShimMonitor::watch_locks(Context& context) {
  std::set<int> pids;
  std::map<int, std::string> guesses;
  for (const CniCall& call : cni_calls_) {
    if (call.process.age < context.policy.duration(cni_limit)) continue;
    pids.insert(call.process.id.pid);
    // A plugin may run iptables again and again, each time for a moment.
    guesses[call.process.id.pid] = "/run/xtables.lock";
  }
  for (const OciCall& call : oci_calls_) {
    if (call.process.age >= slow_oci_call_age(context)) pids.insert(call.process.id.pid);
  }
  for (const auto& [pid, tracked] : shims_) {
    if (tracked.is_silent()) pids.insert(pid);
  }
  locks_.advance(context, pids, std::move(guesses));
}

void ShimMonitor::probe_soon(const Context& context, const std::set<std::string>& ids) {
  if (ids.empty()) return;
  const Duration timeout = context.settings(checks::tasks).timeout;
  std::size_t found = 0;
  for (auto& [pid, tracked] : shims_) {
    for (const Task& task : tracked.shim.tasks) {
      if (!ids.contains(task.id)) continue;
      ++found;
      tracked.due = std::min(tracked.due, tracked.asked_at ? *tracked.asked_at + timeout : context.now);
    }
  }
  if (found < ids.size()) rescan_soon();
}

void ShimMonitor::probe_all(Time now) {
  for (auto& [pid, tracked] : shims_) tracked.due = std::min(tracked.due, now);
}

// A call is judged only by an age that was measured, so the next scan comes when one reaches a limit.
Duration ShimMonitor::scan_interval(const Context& context) const {
  const CheckPolicy settings = context.settings(checks::tasks);
  Duration interval = settings.period;
  if (rescan_wanted_ || scan_.error()) interval = std::min(interval, settings.timeout);
  const auto rescan_at = [&](const ProcessInfo& process, Duration limit) {
    const Duration left = process.age < limit ? limit - process.age : settings.timeout;
    if (!scan_.error()) interval = std::min(interval, scan_.latency().value_or(0s) + left);
  };
  for (const OciCall& call : oci_calls_) {
    rescan_at(call.process, usual_transition);
    rescan_at(call.process, context.policy.duration(oci_call_limit));
  }
  for (const CniCall& call : cni_calls_) {
    rescan_at(call.process, context.policy.duration(cni_limit));
    rescan_at(call.process, context.policy.duration(cni_cancel_age));
  }
  return interval;
}

ProcessScanRequest scan_request(const NodeView& node) {
  ProcessScanRequest request;
  for (const Runtime& runtime : node.runtimes) {
    if (runtime.process.pid > 0) request.daemons.push_back(runtime.process);
    if (!runtime.state_dir.empty()) request.state_dirs.push_back(runtime.state_dir);
    if (runtime.endpoint.kind == RuntimeKind::crio) request.crio = runtime.process.pid;
  }
  return request;
}

void ShimMonitor::start_scan(Context& context) {
  rescan_wanted_ = false;
  scan_.start(context, scan_request(context.node), context.settings(checks::tasks).timeout + job_margin,
              [this](Context& later, Result<ProcessScan>& scan) {
                if (scan) adopt(later, std::move(*scan));
                if (!later.calm) later.wake_at(later.now);
              });
}

void ShimMonitor::adopt(const Context& context, ProcessScan scan) {
  std::map<int, TrackedShim> present;
  for (Shim& shim : scan.shims) {
    const Runtime* daemon = daemon_of(context.node, shim);
    const Runtime* runtime = runtime_of(context.node, shim, daemon);
    if (runtime == nullptr) continue;
    TrackedShim& tracked = present[shim.process.pid];
    const auto known = shims_.find(shim.process.pid);
    if (known != shims_.end() && known->second.shim.process == shim.process) {
      tracked = std::move(known->second);
    } else {
      tracked.started = context.now - shim.age;
      tracked.slot = next_slot_ = (next_slot_ + 1) % slots;
      tracked.due = context.now;
    }
    tracked.runtime = runtime->name;
    tracked.daemon = (daemon != nullptr ? daemon : runtime)->name;
    tracked.shim = std::move(shim);
  }
  shims_ = std::move(present);
  oci_calls_ = std::move(scan.oci_calls);
  cni_calls_ = std::move(scan.cni_calls);

  start_timeouts_.expire(context.now);
  for (const OciCall& call : oci_calls_) {
    const std::string key = call.starts() ? history_key(context.node, call) : "";
    const Duration timeout = (key.ends_with('/') ? 2 : 1) * request_timeout(context.node);
    if (!key.empty()) start_timeouts_.observe(context, key, call.process.age, timeout);
  }
}

// "VERB/POD/CONTAINER", with no container for a sandbox, since each try has a new id. Empty outside a pod.
std::string ShimMonitor::history_key(const NodeView& node, const OciCall& call) const {
  const TrackedShim* shim = find_by_pid(call.caller);
  const Runtime* runtime =
      shim != nullptr ? node.find_runtime(shim->runtime) : find_daemon(node, call.caller);
  Workload workload = runtime != nullptr ? identify(*runtime, call.container) : Workload{};
  if (workload.pod_uid.empty() && shim != nullptr) workload.pod_uid = shim->status.pod_uid;
  return workload.pod_uid.empty() ? "" : cat(call.verb, '/', workload.pod_uid, '/', workload.name);
}

bool ShimMonitor::is_retry(const Context& context, const OciCall& call) const {
  return start_timeouts_.timed_out_before(history_key(context.node, call), context.now - call.process.age);
}

void ShimMonitor::probe(Context& context, Duration timeout, const std::vector<TrackedShim*>& batch) {
  ShimProbe request{.timeout = timeout};
  if (context.node.kubelet) request.static_pod_path = context.node.kubelet->settings.static_pod_path;
  std::vector<ProcessId> asked;
  for (TrackedShim* tracked : batch) {
    tracked->in_flight = true;
    tracked->asked_at = context.now;
    request.shims.push_back(tracked->shim);
    asked.push_back(tracked->shim.process);
  }
  const auto on_reply = [this, asked](Context& later, Result<ShimProbe::Reply> statuses) {
    probe_error_ = statuses ? "" : cat("cannot ask the shims: ", statuses.error().message);
    for (std::size_t index = 0; index < asked.size(); ++index) {
      const auto found = shims_.find(asked[index].pid);
      if (found == shims_.end() || found->second.shim.process != asked[index]) continue;
      TrackedShim& tracked = found->second;
      tracked.in_flight = false;
      if (statuses) record(later, tracked, std::move(statuses->at(index)));
      tracked.due = next_probe(later, tracked);
      if (tracked.status.answer == ShimAnswer::gone) shims_.erase(found);
    }
  };
  context.ask(request, cat(asked.front().pid), timeout + job_margin, on_reply);
}

void ShimMonitor::record(const Context& context, TrackedShim& tracked, ShimStatus status) {
  const CheckPolicy settings = context.settings(checks::tasks);
  const Time asked_at = tracked.asked_at.value_or(context.now);
  const bool silent = status.answer == ShimAnswer::silent;
  // One silent shim may be the first of many, which must be known before anything is killed.
  if (silent && !tracked.is_silent()) {
    probe_all(context.now);
    rescan_soon();
  }

  tracked.silences.update(silent, asked_at);
  tracked.waits_for = silent ? harmless_wait(status, asked_at - tracked.silences.since) : "";
  tracked.waits.update(!tracked.waits_for.empty(), asked_at);
  tracked.unwanted.update(silent && is_unwanted(context.node, tracked, status), context.now);
  const bool runs_runc = status.oci_call && !status.oci_call->may_last;
  tracked.blocked = runs_runc && status.oci_call->process.age >= settings.timeout;
  // A younger runc neither explains the silence nor leaves the shim to blame for it.
  const bool young_runc = runs_runc && !tracked.blocked;
  // Only an answer shows that an unresponsive shim has recovered.
  const bool unproven =
      status.answer == ShimAnswer::unreachable && tracked.misses.count >= settings.failure_threshold;
  if (!young_runc && !unproven)
    tracked.misses.update(silent && !tracked.blocked && tracked.waits.count == 0, asked_at);
  if (runs_runc && std::ranges::count(oci_calls_, tracked.shim.process.pid, &OciCall::caller) == 0)
    rescan_now();

  tracked.frozen.update(!status.frozen.empty(), asked_at);
  tracked.empty.update(status.empty, asked_at);
  tracked.always_empty = status.empty && (tracked.always_empty || !tracked.replied_at);
  // Its list of tasks may be out of date.
  if (tracked.empty.count == 1) rescan_soon();
  tracked.status_asked_at = asked_at;
  tracked.replied_at = context.now;
  tracked.status = std::move(status);
}

Time ShimMonitor::next_probe(const Context& context, const TrackedShim& tracked) const {
  if (probe_error_.empty() && may_be_leaked(context, tracked)) return context.now + 1s;
  const CheckPolicy settings = context.settings(checks::tasks);
  const Duration step = std::max<Duration>(context.period(settings.period) / slots, 1ms);
  const auto next = context.now.time_since_epoch() / step + 1;
  const Time turn{(next + (tracked.slot + slots - next % slots) % slots) * step};
  const bool quick = (is_suspect(tracked) || !probe_error_.empty()) &&
                     std::max(tracked.misses.count, tracked.silences.count) < max_quick_probes;
  return quick ? std::min(turn, tracked.asked_at.value_or(context.now) + settings.timeout) : turn;
}

std::string ShimMonitor::error() const {
  return scan_.error() ? cat("cannot read the node's processes: ", scan_.error()->message) : probe_error_;
}

bool ShimMonitor::all_probed_since(Time time) const {
  return std::ranges::all_of(shims_, [time](const auto& entry) { return entry.second.replied_at >= time; });
}

bool ShimMonitor::is_pending(const Context& context, const std::string& daemon, Time since) const {
  // Enough for a probe that was under way, a scan and two more probes.
  const Duration limit = 4 * (context.settings(checks::tasks).timeout + job_margin);
  const bool early = context.now < since + limit;
  if (early && scanned_at() < since && !scan_.error()) return true;
  return std::ranges::any_of(shims_, [&](const auto& entry) {
    const TrackedShim& tracked = entry.second;
    if (tracked.daemon != daemon) return false;
    if (tracked.silences.count == 0) return early && tracked.replied_at < since;
    const bool may_answer_soon =
        tracked.silences.count < silences_to_block_a_restart || tracked.waits.count > 0;
    return may_answer_soon && context.now < std::max(since, tracked.silences.since) + limit;
  });
}

bool ShimMonitor::undecided(const Context& context) const {
  if (!scan_.finished() || locks_.running()) return true;
  const int threshold = context.settings(checks::tasks).failure_threshold;
  const auto unconfirmed = [threshold](const Streak& streak) {
    return streak.count > 0 && streak.count < threshold;
  };
  return std::ranges::any_of(shims_, [&](const auto& entry) {
    const TrackedShim& tracked = entry.second;
    if (!tracked.replied_at) return tracked.in_flight || !tracked.asked_at;
    return unconfirmed(tracked.misses) || unconfirmed(tracked.waits) || unconfirmed(tracked.frozen) ||
           (probe_error_.empty() && may_be_leaked(context, tracked));
  });
}

const TrackedShim* ShimMonitor::find_by_pid(int pid) const {
  const auto found = shims_.find(pid);
  return found == shims_.end() ? nullptr : &found->second;
}

const TrackedShim* ShimMonitor::find_by_task(std::string_view id) const {
  for (const auto& [pid, tracked] : shims_) {
    if (std::ranges::find(tracked.shim.tasks, id, &Task::id) != tracked.shim.tasks.end()) return &tracked;
  }
  return nullptr;
}

}  // namespace watchdog::tasks
