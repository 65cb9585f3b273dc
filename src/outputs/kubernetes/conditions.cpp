#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/pods/causes.h"
#include "checks/pods/keys.h"
#include "checks/registry.h"
#include "engine/probe.h"
#include "outputs/kubernetes/reporters.h"

namespace watchdog::kubernetes {
namespace {

using namespace pods;

constexpr Duration message_refresh = 10min;
constexpr Duration min_gap = 2s;
constexpr Duration max_gap = 1min;

// The name that we write a condition under; empty for none.
std::string choose_type(const Policy& policy, const Key& key, const ApiNode& node) {
  std::string type = policy.text(key);
  if (type.empty() || is_built_in(type)) return {};
  if (node.is_taken(type)) type.insert(0, fallback_prefix);
  return node.is_taken(type) ? "" : type;
}

// Whether the check behind a reason has yet to pass or fail, as after our restart or the daemon's.
bool is_undecided(const Context& context, const Report& report, std::optional<Reason> reason) {
  return reason && std::ranges::any_of(report.checks, [&](const CheckStatus& status) {
           return status.check == reason->check && serves_kubelet(context.node, status.runtime) &&
                  !status.idle && (status.verdict == Verdict::unknown || status.streak > 0);
         });
}

NodeCondition describe(const std::vector<const Finding*>& findings) {
  if (findings.empty())
    return {.status = "False",
            .reason = "NoProblemFound",
            .message = cat(NodeCondition::signature, "no problem found")};
  const Finding& first = *findings.front();
  const std::string text = first.cause.empty() ? first.message : first.message + "; cause: " + first.cause;
  return {.status = "True",
          .reason = std::string(name_of(first.reason)),
          .message = cat(NodeCondition::signature, shorten(printable(text), 800),
                         findings.size() > 1 ? cat(" (and ", findings.size() - 1, " more)") : "")};
}

// What a message says, less the durations in it, which change all the time.
std::string summarize(const std::vector<const Finding*>& findings) {
  if (findings.empty()) return {};
  const Finding& first = *findings.front();
  return cat(findings.size(), ' ', first.subject, ' ', first.cause_subject, ' ', first.pid, ' ',
             first.cause.ends_with(cause_is_over) ? "over" : "");
}

// Writes only what differs from the node as watched, so a healthy node writes nothing.
class ConditionReporter : public Reporter {
 public:
  void advance(Context& context, const Overview& overview) override {
    track_faults(context, overview.report);
    const std::optional<ApiNode>& node = context.node.api.node;
    const std::optional<ApiTarget>& target = context.node.api.target;
    if (!node || !target || patch_.running() || context.now < patched_at_ + gap_) return;
    // The watch needs a moment to show our own last write.
    if (context.node.api.node_read_at < patched_at_ + 1s) return;

    PatchConditions patch{.target = *target, .now = context.wall, .node_version = node->version};
    const auto summaries = plan(context, overview.report, *node, patch);
    if (patch.set.empty() && patch.remove.empty()) return context.node.api.write_problem.clear();

    // Writes that follow each other closely mean flapping or failure, so they slow down.
    gap_ = context.now > patched_at_ + gap_ + max_gap / 2 ? min_gap : std::min(2 * gap_, max_gap);
    patch_.start(context, patch, 10s, [this, summaries](Context& later, const Result<Done>& done) {
      patched_at_ = later.now;
      if (done) written_ = summaries;
      // A conflict only means that the node has changed since we read it.
      const bool failed = !done && !done.failed_with(ErrorKind::conflict);
      if (failed && later.node.api.write_problem.empty())
        later.log(LogLevel::warning, "Cannot set the node's conditions: " + done.error().message);
      later.node.api.write_problem = failed ? done.error().message : "";
    });
  }

 private:
  // A remediator may replace the node, so a warning or a fault that lies elsewhere does not count.
  bool is_node_fault(const Context& context, const Finding& finding) const {
    if (finding.reason.condition == Condition::kubelet && !finding.cause_subject.empty()) return false;
    return finding.severity == Severity::critical && finding.reason.condition != Condition::none &&
           !finding.drill && serves_kubelet(context.node, finding.runtime) &&
           !context.node.api.external_faults.contains(finding.subject);
  }

  void track_faults(const Context& context, const Report& report) {
    std::map<Condition, Time> since;
    for (const Finding& finding : report.findings) {
      if (!is_node_fault(context, finding)) continue;
      const Condition condition = finding.reason.condition;
      since[condition] = faulty_since_.try_emplace(condition, context.now).first->second;
    }
    // A daemon that fails again each time that it has been restarted is one fault that lasts.
    for (const Reason& entry : all_reasons()) {
      const auto known = faulty_since_.find(entry.condition);
      if (known != faulty_since_.end() && is_undecided(context, report, entry)) since.insert(*known);
    }
    faulty_since_ = std::move(since);
  }

  // By the name of the condition. Several may have been given one name.
  std::map<std::string, std::vector<const Finding*>> gather(const Context& context, const Report& report,
                                                            const ApiNode& node) const {
    std::map<std::string, std::vector<const Finding*>> wanted;
    if (access_of(context.policy) != Access::write) return wanted;
    for (const auto& [condition, key] : condition_keys) {
      const std::string type = choose_type(context.policy, key, node);
      if (type.empty()) continue;
      std::vector<const Finding*>& findings = wanted[type];
      const NodeCondition* old = node.find(type);
      const auto since = faulty_since_.find(condition);
      if (since == faulty_since_.end()) continue;
      const bool lasted = context.now >= since->second + context.policy.duration(condition_after_key);
      if (!lasted && (old == nullptr || old->status != "True")) continue;
      for (const Finding& finding : report.findings) {
        if (finding.reason.condition == condition && is_node_fault(context, finding))
          findings.push_back(&finding);
      }
    }
    return wanted;
  }

  // Fills in the patch, and returns what `written_` will be once it is applied.
  std::map<std::string, std::string> plan(const Context& context, const Report& report, const ApiNode& node,
                                          PatchConditions& patch) const {
    const auto wanted = gather(context, report, node);
    std::map<std::string, std::string> summaries = written_;
    for (const auto& [type, findings] : wanted) {
      NodeCondition condition = describe(findings);
      const NodeCondition* old = node.find(type);
      const bool same_status = old != nullptr && old->status == condition.status;
      if (old != nullptr && findings.empty() &&
          (same_status || is_undecided(context, report, Reason::named(old->reason))))
        continue;
      const std::string summary = summarize(findings);
      const bool fresh =
          std::exchange(summaries[type], summary) == summary && context.now < patched_at_ + message_refresh;
      if (same_status && old->reason == condition.reason && (fresh || old->message == condition.message))
        continue;
      condition.type = type;
      condition.since = same_status ? old->since : context.wall;
      patch.set.push_back(std::move(condition));
    }
    for (const NodeCondition& old : node.conditions) {
      if (old.is_ours() && !wanted.contains(old.type)) patch.remove.push_back(old.type);
    }
    return summaries;
  }

  std::map<Condition, Time> faulty_since_;
  std::map<std::string, std::string> written_;  // The summary of each condition's message.
  Probe<PatchConditions> patch_;
  Time patched_at_ = Time{} - message_refresh;
  Duration gap_ = min_gap;
};

}  // namespace
}  // namespace watchdog::kubernetes

void watchdog::add_kubernetes_module(Modules& modules) {
  modules.reporters.push_back(std::make_unique<kubernetes::ConditionReporter>());
  modules.reporters.push_back(kubernetes::make_event_reporter());
}
