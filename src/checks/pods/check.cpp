#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "checks/kubelet/outage.h"
#include "checks/kubelet/reasons.h"
#include "checks/list/reasons.h"
#include "checks/mounts/reasons.h"
#include "checks/pods/api_cache.h"
#include "checks/pods/failed_stops.h"
#include "checks/pods/keys.h"
#include "checks/pods/reasons.h"
#include "checks/pods/stuck_pod.h"
#include "checks/registry.h"
#include "checks/tasks/reasons.h"

namespace watchdog::pods {
namespace {

constexpr Duration scan_period = 30s;
constexpr Duration confirmation_period = 1min;
constexpr Duration rescan_after = 3s;  // A pod that is being torn down as it should be is gone by then.
constexpr std::size_t max_failed_stops = 20;

constexpr std::array cause_checks{checks::list, checks::tasks, checks::mounts, checks::kubelet};

// A deleted pod that is overdue.
struct Overdue {
  Time noticed;
  Time read_at;  // The start of the probe that first showed it overdue.
  Time unexplained_since;
  std::optional<Finding> last_cause;
  Time blocked_at{};                       // When a fault last kept the kubelet from working on it.
  std::map<std::string, Time> wait_began;  // By Wait::what, so that a wait which returns gets no more time.
  std::optional<Wait> last_wait;
  Time waited_at{};
  std::optional<Time> expired_at;
  bool finalizers_only = false;
  bool raised = false;
};

class PodsCheck : public Check {
 public:
  explicit PodsCheck(ApiCache& api) : api_(api) {}

  CheckInfo info() const override { return checks::pods; }

  void advance(Context& context) override {
    context.node.api.wanted = true;
    findings_.clear();
    context.node.api.external_faults.clear();
    undecided_ = false;
    if (!applies(context) || !context.node.api.attempted) return;
    track_start(context);
    track_overdue(context);
    scan(context);
    read_errors(context);
    for (const ApiPod& pod : api_.deleted_pods()) {
      if (const auto found = overdue_.find(pod.uid); found != overdue_.end())
        judge(context, pod, found->second);
    }
    judge_lingering(context);
    judge_failed_stops(context);
    const auto has_settled = [&context](const CheckInfo& check) { return context.has_settled(check); };
    others_settled_.update(!findings_.empty() && std::ranges::all_of(cause_checks, has_settled), context.now);
  }

  void report(const Context& context, Report& report) const override {
    if (!applies(context)) return;
    const NodeView& node = context.node;
    CheckStatus status{.check = checks::pods};
    if (!context.node.api.attempted) {
      status.detail = "waiting for the API server";
    } else if (node.pods_current) {
      status.verdict = undecided_ ? Verdict::unknown : Verdict::healthy;
      status.detail =
          cat(count_of(node.pods.size(), "pod"), ", ", api_.deleted_pods().size(), " terminating");
    } else {
      status.verdict = context.node.api.target ? Verdict::unknown : Verdict::healthy;
      status.detail =
          cat("which pods are deleted cannot be known without the API server (", api_.problem(), ')');
    }
    report.checks.push_back(std::move(status));
    report.findings.insert(report.findings.end(), findings_.begin(), findings_.end());
    api_.add_gaps(context, report.gaps);
    if (const auto& error = folders_.error();
        error && error->kind != ErrorKind::not_found && needs_folders(context)) {
      report.gaps.push_back({"check-off", "the volumes of deleted pods cannot be listed: " + error->message,
                             "check the disk that holds the kubelet's folder"});
    }
    if (context.node.api.target) {
      report.gauges.push_back({.name = "api_server_up",
                               .help = "Whether the list of this node's pods is current.",
                               .value = node.pods_current ? 1.0 : 0.0});
    }
  }

  bool settled(const Context& context) const override {
    if (!context.node.api.attempted) return false;
    if (!applies(context)) return true;
    if (undecided_ || folders_.running() || rescan_ || failed_stops_.running() || errors_.running())
      return false;
    const bool needs_list = !context.node.pods_current || !failed_stops_.by_uid().empty();
    if (needs_list && !context.has_settled(checks::list)) return false;
    // Their findings reach us one step after they have settled.
    return findings_.empty() || others_settled_.count > 1;
  }

 private:
  bool applies(const Context& context) const { return context.node.kubelet || context.node.api.target; }

  void track_start(Context& context) {
    const ProcessId kubelet = context.node.kubelet ? context.node.kubelet->process : ProcessId{};
    const bool replaced = std::exchange(kubelet_, kubelet) != kubelet && kubelet.pid != 0;
    const Runtime* runtime = kubelet_runtime(context.node);
    if (replaced || (runtime != nullptr && runtime->health == Health::starting))
      context.node.api.catch_up_from = context.now;
  }

  void track_overdue(const Context& context) {
    const Time read_at = context.node.api.node_read_at;
    std::map<std::string, Overdue> overdue;
    for (const ApiPod& pod : api_.deleted_pods()) {
      if (!pod.deleted_at || read_at < *pod.deleted_at + context.policy.duration(stuck_after_key)) continue;
      overdue[pod.uid] =
          overdue_.try_emplace(pod.uid, Overdue{context.now, read_at, context.now}).first->second;
    }
    overdue_ = std::move(overdue);
  }

  // Nothing is raised on the word of the watch alone, or before the node has been scanned for the pod.
  bool has_facts(const Context& context, const Overdue& overdue) const {
    const bool confirmed = api_.confirmed_at() >= overdue.read_at || !context.node.pods_current;
    return overdue.raised || (confirmed && has_scanned_since(overdue.noticed));
  }

  bool has_scanned_since(Time time) const { return folders_at_ >= time && processes_at_ >= time; }

  // Without the API server, it is the runtime and the kubelet's folders that show which pods linger.
  static bool tracks_lingering(const NodeView& node) {
    const Runtime* runtime = node.pods_current ? nullptr : kubelet_runtime(node);
    return runtime != nullptr && runtime->health == Health::answering;
  }

  bool needs_folders(const Context& context) const {
    // Without the API server, a scan before the runtime's first list could not tell which pods linger.
    const bool failing = context.node.pods_current && !failed_stops_.by_uid().empty();
    return !overdue_.empty() || failing || tracks_lingering(context.node);
  }

  void scan(Context& context) {
    bool urgent = false;
    bool node_at_fault = false;
    for (const auto& [uid, overdue] : overdue_) {
      urgent = urgent || !has_facts(context, overdue);
      node_at_fault = node_at_fault || !overdue.finalizers_only;
    }
    // A finalizer may hold a pod for weeks, and that is worth no more probes.
    const bool current = context.node.pods_current;
    const Duration period = urgent                                                         ? 2s
                            : node_at_fault || !current || !failed_stops_.by_uid().empty() ? scan_period
                                                                                           : forever;
    const Duration confirm_after = urgent ? 5s : node_at_fault ? confirmation_period : forever;
    if (current && context.now >= api_.confirmed_at() + context.period(confirm_after)) api_.confirm();

    if (!tracks_lingering(context.node)) lingering_since_.clear();
    rescan_ = rescan_ && !lingering_since_.empty();
    if (rescan_ && !folders_.running() && context.now >= folders_at_ + rescan_after) folders_.hurry();
    if (needs_folders(context) && folders_.due(context, period)) scan_folders(context);
    if (!overdue_.empty() && processes_.due(context, period)) scan_processes(context);
  }

  void scan_folders(Context& context) {
    const Kubelet kubelet = context.node.kubelet.value_or(Kubelet{});
    PodFoldersProbe request{.root_dir = kubelet.settings.root_dir, .kubelet_pid = kubelet.process.pid};
    if (const Runtime* runtime = kubelet_runtime(context.node)) {
      for (const Sandbox& sandbox : runtime->inventory.sandboxes) {
        if (sandbox.ready && !overdue_.contains(sandbox.pod_uid)) request.skip.insert(sandbox.pod_uid);
      }
    }
    const auto on_reply = [this, track = tracks_lingering(context.node), started = context.now](
                              Context&, const Result<PodFoldersProbe::Reply>& folders) {
      folders_at_ = started;
      const std::map<std::string, Time> earlier = std::exchange(lingering_since_, {});
      for (const auto& [uid, folder] : folders.value_or({})) {
        if (track && folder.has_run && !folder.volumes.empty())
          lingering_since_[uid] = earlier.contains(uid) ? earlier.at(uid) : started;
      }
      rescan_ = earlier.empty() && !lingering_since_.empty();
    };
    folders_.start(context, request, context.settings(checks::pods).timeout, on_reply);
  }

  void scan_processes(Context& context) {
    BlockedProcessProbe request;
    for (const auto& [uid, overdue] : overdue_) {
      request.uids.insert(uid);
      // The tasks check probes their shims.
      for (std::string& id : find_remains(context.node, uid).ids) context.node.suspects.insert(std::move(id));
    }
    processes_.start(context, request, context.settings(checks::pods).timeout,
                     [this, started = context.now](Context&, const auto&) { processes_at_ = started; });
  }

  void read_errors(Context& context) {
    std::map<std::string, StopErrorQuery> queries;
    const auto ask = [&](const std::string& uid, const std::string& name, Time since) {
      StopErrorQuery& query = queries[uid] = {find_remains(context.node, uid).ids, since};
      query.names.push_back(uid);
      if (!name.empty()) query.names.push_back(name);
    };
    for (const ApiPod& pod : api_.deleted_pods()) {
      if (!pod.deleted_at || !overdue_.contains(pod.uid) || overdue_.at(pod.uid).finalizers_only) continue;
      const PodStatus* status = api_.find_status(pod.uid);
      ask(pod.uid, pod.name, *pod.deleted_at - (status != nullptr ? status->grace : 0s) - 1s);
    }
    failed_stops_.advance(context, !queries.empty());
    for (const auto& [uid, failure] : failed_stops_.by_uid()) {
      if (!queries.contains(uid) && says_timeout(failure.error)) ask(uid, failure.pod, failure.first);
    }
    errors_.advance(context, std::move(queries));
  }

  // The kubelet's error says what keeps it from going on. If that is only a timeout, the runtime may know
  // more.
  std::optional<StopError> find_error(const std::string& uid) const {
    std::optional<StopError> other = errors_.find(uid);
    const auto own = failed_stops_.by_uid().find(uid);
    if (own == failed_stops_.by_uid().end()) return other;
    if (says_timeout(own->second.error) && other && other->is_specific) return other;
    return StopError{"the kubelet", own->second.error, true};
  }

  Remains remains_of(const Context& context, const std::string& uid) const {
    Remains remains = find_remains(context.node, uid);
    remains.error = find_error(uid);
    if (const auto& folders = folders_.reply(); folders && !folders_.error()) {
      remains.volumes_known = true;
      if (folders->contains(uid)) remains.folder = folders->at(uid);
      if (remains.pod.empty()) remains.pod = remains.folder.pod;
    }
    if (const auto& blocked = processes_.reply(); blocked && !processes_.error()) {
      remains.processes_known = true;
      if (blocked->contains(uid)) remains.blocked = blocked->at(uid);
    }
    return remains;
  }

  void judge(Context& context, const ApiPod& pod, Overdue& overdue) {
    if (!has_facts(context, overdue)) {
      undecided_ = true;
      return;
    }
    const Remains remains = remains_of(context, pod.uid);
    Finding finding = stuck_finding(context, pod, remains);
    const bool current = context.node.pods_current;
    overdue.finalizers_only = only_finalizers_hold(context, pod, remains);
    const std::optional<Finding> cause = find_cause(context, pod.uid, remains);
    if (overdue.finalizers_only || cause || !current) overdue.unexplained_since = context.now;

    const bool has_own_fault = find_pod_fault(context, pod.uid) != nullptr;
    if (!current && !has_own_fault) {
      // The kubelet cannot report a pod gone either, so the outage itself may be all there is to it.
      overdue.raised = false;
      return;
    }
    const bool blocked = find_blocker(context, pod.uid).has_value();
    if (blocked) {
      overdue.blocked_at = context.now;
      overdue.wait_began.clear();
      overdue.last_wait.reset();
      overdue.expired_at.reset();
    }
    if (overdue.finalizers_only) {
      blame_finalizers(pod, finding);
    } else if (!blocked && explain_wait(context, pod, remains, overdue, finding)) {
      overdue.unexplained_since = context.now;
      overdue.last_cause.reset();
    } else if (!overdue.raised && !has_own_fault && is_catching_up(context)) {
      overdue.unexplained_since = context.now;
      undecided_ = true;
      return;
    } else if (cause) {
      attach(*cause, finding);
      overdue.last_cause = cause;
    } else {
      explain_without_cause(context, pod, remains, overdue, finding);
    }
    if (!overdue.finalizers_only) quote_error(remains, finding);
    overdue.raised = true;
    findings_.push_back(std::move(finding));
  }

  // Turns the finding into a warning if the pod waits for something that may still end by itself.
  bool explain_wait(const Context& context, const ApiPod& pod, const Remains& remains, Overdue& overdue,
                    Finding& finding) const {
    const Duration margin = context.policy.duration(stuck_after_key);
    std::optional<Wait> wait;
    if (const PodStatus* status = api_.find_status(pod.uid)) {
      // A kubelet that has restarted, or has just heard of the deletion, begins the grace period anew.
      const Time kubelet_started{10ms * static_cast<std::int64_t>(kubelet_.start_ticks)};
      wait = find_wait(context, pod, *status, remains,
                       std::max({kubelet_started, api_.reconnected_at(), overdue.blocked_at}));
    }
    const Finding* slow = find_pod_fault(context, pod.uid, Severity::warning);
    if (slow != nullptr) {
      wait = Wait{cat("the end of ", name_of(slow->reason)), context.policy.duration(max_wait_key),
                  pod.deleted_at.value_or(context.now)};
    }
    if (wait) {
      const Time first = overdue.wait_began.empty() ? wait->since : context.now;
      const Time began = overdue.wait_began.try_emplace(wait->what, first).first->second;
      // Once one wait has run out, only a new one is progress. The others are the kubelet's retries.
      if (overdue.expired_at && began <= *overdue.expired_at) return false;
      overdue.last_wait = wait;
      overdue.expired_at.reset();
      const Time end = std::max(began, wait->since) + wait->limit;
      if (context.now >= end + margin && api_.confirmed_at() >= end && has_scanned_since(end)) {
        overdue.expired_at = context.now;
        return false;
      }
      overdue.waited_at = context.now;
    } else if (!overdue.last_wait || context.now >= overdue.waited_at + margin) {
      // Until then, the kubelet may be between two steps.
      overdue.last_wait.reset();
      return false;
    }
    finding.severity = Severity::warning;
    if (slow != nullptr) {
      attach(*slow, finding);
      finding.cause_subject.clear();  // A wait has no incident to join.
    } else {
      finding.cause = wait ? "it waits for " + wait->what : "the kubelet is finishing its work on it";
      finding.remedy = "wait: the kubelet removes the pod when that has ended";
    }
    return true;
  }

  // Pods that were deleted while the node or the API server was down are overdue before the kubelet has
  // heard of it, and it reconnects with a back-off of up to a minute.
  bool is_catching_up(const Context& context) const {
    if (find_runtime_outage(context) != nullptr || kubelet::find_kubelet_outage(context) != nullptr)
      return false;
    return context.now < context.node.api.catch_up_from +
                             context.confirmation(2 * context.policy.duration(stuck_after_key));
  }

  void explain_without_cause(Context& context, const ApiPod& pod, const Remains& remains,
                             const Overdue& overdue, Finding& finding) {
    const Duration max_wait = context.policy.duration(unexplained_after_key);
    const bool waited = context.now >= overdue.unexplained_since + max_wait;
    if (overdue.last_cause && !waited) {
      attach(*overdue.last_cause, finding);
      finding.cause += cause_is_over;
      finding.remedy = "wait for the kubelet to try again, which it does within about two minutes";
      return;
    }
    list_ruled_out(context, pod, remains, context.now - 2 * scan_period, finding);
    const std::optional<Wait>& wait = overdue.last_wait;
    if (wait) finding.evidence.push_back(cat("it has waited over ", wait->limit, " for ", wait->what));
    // With nothing left here, it is the API server that does not take the kubelet's word, from any node.
    const PodStatus* status = api_.find_status(pod.uid);
    const bool cleaned_up = status != nullptr && status->terminal && remains.running == 0 &&
                            remains.volumes_known && remains.folder.volumes.empty();
    if (cleaned_up || (wait && !wait->on_node)) context.node.api.external_faults.insert(finding.subject);
    if (waited)
      finding.escalate_now = remains.error ? cat("nothing that we can repair explains it after ", max_wait)
                                           : cat("no cause was found in ", max_wait);
  }

  void judge_lingering(const Context& context) {
    // It takes two scans to show that the volumes stay.
    const Duration after =
        std::max<Duration>(context.confirmation(context.policy.duration(stuck_after_key)), 1s);
    for (const auto& [uid, since] : lingering_since_) {
      if (folders_at_ < since + after || std::ranges::count(findings_, uid, &Finding::pod_uid) > 0) continue;
      const Remains remains = remains_of(context, uid);
      if (remains.running > 0) continue;
      Finding finding = lingering_finding(uid, remains, api_.problem());
      if (const auto cause = find_cause(context, uid, remains)) attach(*cause, finding);
      quote_error(remains, finding);
      findings_.push_back(std::move(finding));
    }
  }

  // It rests on the log alone, so it is only a warning.
  void judge_failed_stops(const Context& context) {
    std::size_t raised = 0;
    for (const auto& [uid, failure] : failed_stops_.by_uid()) {
      if (failure.last - failure.first < context.policy.duration(stuck_after_key) ||
          std::ranges::count(findings_, uid, &Finding::pod_uid) > 0 || find_blocker(context, uid))
        continue;
      const Remains remains = remains_of(context, uid);
      const bool wanted = context.node.pods.contains(uid) && !context.node.pods.at(uid).deleted_at;
      // A sandbox whose network could not be set up often cannot be torn down either. That pod fails to
      // start.
      const bool left = failure.unmount ? !remains.folder.volumes.empty()
                                        : remains.containers > 0 || (remains.sandboxes > 0 && !wanted);
      if (!left || (context.node.pods_current && overdue_.contains(uid))) continue;
      if (++raised > max_failed_stops) break;
      quote_error(remains, findings_.emplace_back(failed_stop_finding(uid, failure, remains)));
    }
  }

  ApiCache& api_;
  ProcessId kubelet_;
  std::map<std::string, Overdue> overdue_;
  Probe<PodFoldersProbe> folders_;
  Probe<BlockedProcessProbe> processes_;
  FailedStopWatch failed_stops_;
  StopErrorWatch errors_{"pods"};
  Time folders_at_{};  // When the last scan that has ended began, whether or not it failed.
  Time processes_at_{};
  std::map<std::string, Time>
      lingering_since_;  // Pods that have run, have no ready sandbox, and keep volumes.
  bool rescan_ = false;
  std::vector<Finding> findings_;
  bool undecided_ = false;
  Streak others_settled_;
};

std::optional<PolicyProblem> validate_condition_name(const Key&, std::string_view, const Setting& name) {
  if (!is_built_in(name.text)) return std::nullopt;
  return PolicyProblem{name.text + " belongs to the kubelet, so this condition is not written at all", false};
}

}  // namespace
}  // namespace watchdog::pods

void watchdog::add_pods_module(Modules& modules) {
  using namespace pods;
  modules.checks.push_back(std::make_unique<PodsCheck>(ApiCache::add_to(modules)));
  modules.add({access_key, kubeconfig_key, node_name_key, pause_annotation_key, event_budget_key,
               condition_after_key, stuck_after_key, unexplained_after_key, max_wait_key});
  for (const ConditionKey& condition : condition_keys) {
    modules.keys.push_back(condition.key);
    modules.key_validators.push_back({condition.key, validate_condition_name});
  }
  modules.add(reasons::of_pods);
}
