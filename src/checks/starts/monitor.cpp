#include "checks/starts/monitor.h"

#include <algorithm>

#include "base/redact.h"
#include "base/text.h"
#include "checks/common_cause.h"
#include "checks/pods/causes.h"
#include "checks/starts/blame.h"
#include "checks/starts/keys.h"
#include "checks/starts/reasons.h"
#include "checks/tasks/reasons.h"

namespace watchdog::starts {
namespace {

constexpr Duration error_history = 10min;
constexpr Duration journal_lag = 5s;
constexpr Duration missed_list = 30s;
constexpr std::size_t max_listed = 10;
constexpr std::size_t max_stuck = 20;

// The error of a hook holds its command and its output, which the kubelet keeps out of its own events too.
std::string quote(const PodError& error) {
  return error.stage == PodStage::hook ? cat("the hook failed: ", error.reason) : redact(error.text);
}

std::string describe(const Start& start) {
  return cat(start.name, start.waiting ? " waits for " : " failed while it waited for ", waits_for(start),
             start.error ? ": " + quote(*start.error) : "");
}

// What the other checks know to be in the way of these starts. The reasons are in order of preference.
const Finding* find_cause(const Context& context, const Runtime& runtime, const std::vector<Start>& starts) {
  const auto find_own = [&](Severity severity) -> const Finding* {
    for (const Start& start : starts) {
      if (const Finding* found = pods::find_pod_fault(context, start.id, severity)) return found;
      for (const Finding& finding : context.previous.findings) {
        if (finding.container == start.id && finding.severity == severity &&
            finding.reason.check != checks::starts)
          return &finding;
      }
    }
    return nullptr;
  };
  if (const Finding* found = find_own(Severity::critical)) return found;
  constexpr std::string_view shared =
      "RuntimeUnresponsive KubeletUnresponsive KubeletCrashLooping KubeletCertificateExpired "
      "KubeletDisconnected "
      "NetworkNotReady DiskFull PidsLow FdsLow InotifyLow DaemonStarved PlegStalled";
  for (const std::string_view reason : split(shared)) {
    for (const Finding& finding : context.previous.findings) {
      const bool applies =
          finding.runtime.empty() || finding.runtime == runtime.name || finding.runtime == runtime.depends_on;
      const bool needs_kubelet = finding.reason.check.name == "kubelet";
      if (finding.reason.name == reason && finding.severity == Severity::critical && applies &&
          !(needs_kubelet && is_container_id(starts.front().id)))
        return &finding;
    }
  }
  return find_own(Severity::warning);
}

Time last_error(const std::vector<Start>& fault) {
  Time last{};
  for (const Start& start : fault) last = std::max(last, start.error ? start.error->last : Time{});
  return last;
}

// An OCI hook may belong to one container's device, so it takes several waiting starts to point at the node.
void excuse_waits_for_hooks(const Context& context, std::vector<Start>& starts) {
  constexpr std::int64_t min_victims = 3;
  std::vector<Start*> waiting;
  for (Start& start : starts) {
    const auto is_its_hook = [&start](const Finding& finding) {
      return finding.reason == reasons::OciRuntimeHung && finding.severity == Severity::warning &&
             contains(finding.message, "OCI hook") &&
             (finding.container == start.id || finding.pod_uid == start.id);
    };
    if (!start.error && std::ranges::any_of(context.previous.findings, is_its_hook))
      waiting.push_back(&start);
  }
  if (is_common_cause(waiting.size(), min_victims)) return;
  for (Start* start : waiting) start->own_fault = "an OCI hook takes time";
}

}  // namespace

void Monitor::advance(Context& context, const Runtime& runtime) {
  if (runtime.health == Health::answering) return probe(context, runtime);
  if (!raised_ && runtime.listed_at && context.now - *runtime.listed_at > missed_list)
    able_since_ = context.now;
}

Duration Monitor::period(const Context& context) const {
  const Duration share = context.policy.duration(failing_after_key) / (fault_.empty() ? 2 : 12);
  return context.period(std::min(context.settings(checks::starts).period, share));
}

Time Monitor::errors_since(const Context& context) const {
  return std::max(context.now - error_history, scanned_at_.value_or(Time{}) - journal_lag);
}

void Monitor::remember(Context& context, std::vector<PodError> errors) {
  for (PodError& error : errors) {
    PodError& known =
        errors_.try_emplace({error.uid + error.pod, error.stage, error.container + error.reason}, error)
            .first->second;
    error.first = known.first = std::min(error.first, known.first);
    if (error.last >= known.last) known = std::move(error);
  }
  std::erase_if(errors_, [&](const auto& known) {
    const auto start = std::ranges::find(fault_, known.second.uid, &Start::id);
    return known.second.last < context.now - error_history &&
           !(raised_ && start != fault_.end() && start->waiting);
  });
}

void Monitor::accept(Context& context, Scan& scan, Time began) {
  scanned_at_ = began;
  // A restart that does not mend the fault must not end its finding.
  if (!raised_) able_since_ = std::max(able_since_, scan.daemons_started);
  remember(context, std::move(scan.errors));
}

bool Monitor::has_lasted(const Context& context, const std::vector<Start>& fault) const {
  const Duration after = context.policy.duration(failing_after_key);
  const Time since = fault.front().since;
  if (std::ranges::none_of(fault, &Start::waiting)) {
    // Nothing waits, so this counts only while new attempts keep failing.
    const Time last = last_error(fault);
    return last - since >= after && context.now - last < after / 2;
  }
  // Docker does not try again by itself, so one failure says nothing about the time since.
  const std::optional<PodError>& error = fault.front().error;
  if (fault.size() == 1 && is_container_id(fault.front().id) && error && error->last - error->first < 1s)
    return false;
  // In a burst, the runtime works on all starts at once, and the first of them ends late.
  const auto queued = error ? 0 : std::ranges::count_if(starts_, &Start::waiting);
  return context.now - since >= after + (raised_ ? 0 : queued) * (after / 60);
}

void Monitor::judge(Context& context, std::vector<Start> starts, std::vector<std::string> node_folders) {
  judged_ = true;
  starts_ = std::move(starts);
  std::ranges::stable_sort(starts_, {}, &Start::since);
  const auto last_success = [this](const Start& start) {
    return start.stage <= PodStage::network ? std::max(sandbox_started_, able_since_)
                                            : std::max(container_started_, able_since_);
  };
  // A failure counts only if it came after the last start that got past its stage.
  std::vector<Start> current;
  for (const Start& start : starts_) {
    if (start.error && start.error->last < last_success(start)) continue;
    Start& counted = current.emplace_back(start);
    counted.since = std::max(start.since, last_success(start));
    // A start that began just before this one may be seen to succeed just after.
    counted.overtaken = start.since + context.policy.duration(failing_after_key) / 4 < counted.since &&
                        counted.since > able_since_;
  }
  std::ranges::stable_sort(current, {}, &Start::since);
  excuse_waits_for_hooks(context, current);
  const std::vector<std::vector<Start>> faults = find_node_faults(current, {specs_, std::move(node_folders)});
  for (const Start& start : current)
    std::ranges::find(starts_, start.id, &Start::id)->own_fault = start.own_fault;

  const auto lasting =
      std::ranges::find_if(faults, [&](const auto& fault) { return has_lasted(context, fault); });
  // One that may come to last has the scans run more often.
  const auto suspected = std::ranges::find_if(faults, [&](const auto& fault) {
    return std::ranges::any_of(fault, &Start::waiting) ||
           context.now - last_error(fault) < context.policy.duration(failing_after_key);
  });
  const auto chosen = lasting != faults.end() ? lasting : suspected;
  fault_ = chosen == faults.end() ? std::vector<Start>{} : *chosen;
  // Pods come and go, and their errors change. The fault is the same until a start succeeds.
  const bool goes_on = raised_ && !fault_.empty() && last_success(fault_.front()) <= failing_since_;
  if (!goes_on && !fault_.empty()) failing_since_ = fault_.front().since;
  lasted_.update(lasting != faults.end() || goes_on, context.now);
  raised_ = lasted_.count >= context.settings(checks::starts).failure_threshold;

  stuck_.clear();
  for (const Start& start : starts_) {
    const bool covered = raised_ && start.own_fault.empty();
    const Duration waited = context.now - std::max(start.since, able_since_);
    if (start.waiting && !covered && waited >= context.policy.duration(stuck_after_key) &&
        stuck_.size() < max_stuck && !(start.error && is_container_id(start.id)))
      stuck_.push_back(start);
  }
}

Finding Monitor::describe_fault(const Context& context, const Runtime& runtime) const {
  const auto waiting = std::ranges::count_if(starts_, &Start::waiting);
  const Start& oldest = fault_.front();
  // The kubelet logs every error of a pod, and the runtime only its own.
  const std::optional<Kubelet>& kubelet = context.node.kubelet;
  const std::string& unit =
      kubelet && oldest.error && !is_container_id(oldest.id) ? kubelet->unit : runtime.unit;
  Finding finding =
      make_finding(reasons::PodsCannotStart, "starts/" + runtime.name,
                   cat("no ", noun_, " has started for ", context.now - failing_since_, "; ",
                       waiting > 0 ? cat(waiting, waiting == 1 ? " is waiting" : " are waiting")
                                   : cat(fault_.size(), " have failed")),
                   cat(oldest.error ? "mend what the error names" : "find what that step waits for",
                       "; `runtime-watchdog explain ", oldest.name, "` and the journal of ",
                       unit.empty() ? runtime.name : unit, " have more"));
  finding.since = failing_since_;
  if (const Finding* cause = find_cause(context, runtime, fault_)) {
    pods::attach(*cause, finding);
    // A warning has no incident to join.
    if (cause->severity == Severity::warning) finding.cause_subject.clear();
    finding.cause += "; ";
  }
  finding.cause += describe(oldest);
  explain(finding);
  for (const Start& start : fault_) {
    if (finding.evidence.size() < max_listed) finding.evidence.push_back(describe(start));
    if (!is_container_id(start.id)) finding.affected_pod_uids.push_back(start.id);
  }
  return finding;
}

Finding Monitor::describe_stuck(const Context& context, const Runtime& runtime, const Start& start) const {
  Finding finding = make_finding(
      reasons::PodStuckCreating, "start/" + start.id,
      cat(noun_, ' ', start.name, " has waited ", context.now - start.since, " for ", waits_for(start)),
      cat("see `runtime-watchdog explain ", start.name, '`'));
  finding.since = start.since;
  if (start.error) {
    finding.cause = quote(*start.error);
  } else if (const Finding* cause = find_cause(context, runtime, {start})) {
    pods::attach(*cause, finding);
  }
  if (!start.own_fault.empty())
    finding.evidence.push_back("it is not counted against the node: " + start.own_fault);
  (is_container_id(start.id) ? finding.container : finding.pod_uid) = start.id;
  if (!finding.pod_uid.empty()) finding.pod = start.name;
  return finding;
}

void Monitor::report(const Context& context, const Runtime& runtime, Report& report) const {
  CheckStatus status{.check = checks::starts, .runtime = runtime.name, .streak = lasted_.count};
  if (problem_) {
    status.detail = problem_->message;
  } else if (!judged_ || (raised_ && runtime.health != Health::answering)) {
    status.detail = runtime.health == Health::answering ? "not probed yet" : "waiting for the runtime's list";
  } else {
    status.verdict = Verdict::healthy;
    status.detail =
        cat(count_of(static_cast<std::size_t>(std::ranges::count_if(starts_, &Start::waiting)), noun_),
            " waiting to start");
  }
  report.checks.push_back(std::move(status));
  const auto add = [&](Finding finding) {
    finding.runtime = runtime.name;
    report.findings.push_back(std::move(finding));
  };
  if (raised_) add(describe_fault(context, runtime));
  for (const Start& start : stuck_) add(describe_stuck(context, runtime, start));
}

bool Monitor::settled(const Runtime& runtime) const {
  return !probing() && (judged_ || problem_ || runtime.health != Health::answering);
}

}  // namespace watchdog::starts
