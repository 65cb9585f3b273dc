#include "core/cluster/conditions.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "core/cluster/causes.h"
#include "core/cluster/checks.h"
#include "core/cluster/keys.h"

namespace watchdog::cluster {
namespace {

// Starts each message, so that a condition is known as ours after the policy has renamed or dropped it.
constexpr std::string_view signature = "runtime-watchdog: ";
constexpr Duration message_refresh = 10min;
constexpr Duration shortest_gap = 2s;
constexpr Duration longest_gap = 1min;

// `problem` is a Finding or a Diagnosis.
template <class Problem>
bool sets_condition(const NodeView& node, const Problem& problem, Condition condition) {
  if (info(problem.reason).condition != condition) return false;
  const bool critical = problem.severity == Severity::critical;
  if (condition == Condition::pods) return critical;
  // A Docker that no pod uses is no reason to have the node replaced.
  if (problem.reason == Reason::DaemonStarved) return critical && serves_kubelet(node, problem.runtime);
  return condition != Condition::runtime || serves_kubelet(node, problem.runtime);
}

NodeCondition wanted_condition(const Context& context, const Overview& overview, Condition condition) {
  NodeCondition wanted{.status = "False", .reason = "NoProblemFound", .message = "no problem found"};
  std::set<std::string_view> subjects;
  const auto consider = [&](const auto& problem, std::string_view subject) {
    if (!sets_condition(context.node, problem, condition)) return;
    if (subjects.empty()) {
      wanted = {.status = "True", .reason = std::string(name_of(problem.reason)), .message = problem.message};
      if (!problem.cause.empty()) wanted.message += "; cause: " + problem.cause;
    }
    subjects.insert(subject);
  };
  for (const Finding& finding : overview.report.findings) consider(finding, finding.subject);
  for (const Incident& incident : overview.state.incidents) {
    if (!incident.ended) consider(incident.diagnosis, incident.subject);
  }
  wanted.message = cat(signature, shorten(printable(wanted.message), 800));
  if (subjects.size() > 1) wanted.message += cat(" (and ", subjects.size() - 1, " more)");
  return wanted;
}

// Writes only what differs from the node as watched, so a healthy node writes nothing.
class ConditionReporter : public Reporter {
 public:
  explicit ConditionReporter(std::shared_ptr<Link> link) : link_(std::move(link)) {}

  void advance(Context& context, const Overview& overview) override {
    link_->advance(context);
    const std::optional<ApiNode>& node = link_->node();
    const std::optional<ApiTarget>& target = link_->target();
    if (!node || !target || patching_ || context.now < patched_at_ + gap_) return;
    // The watch needs a moment to show our own last write.
    if (link_->node_read_at() < patched_at_ + 1s || access_of(context.policy) != Access::write) return;

    PatchConditions patch{.target = *target, .now = context.wall};
    plan(context, overview, node->conditions, patch);
    if (patch.set.empty() && patch.remove.empty()) return;

    // Writes that follow each other closely mean flapping, failure or a rival writer, so they slow down.
    gap_ =
        context.now > patched_at_ + gap_ + longest_gap / 2 ? shortest_gap : std::min(2 * gap_, longest_gap);
    patching_ = true;
    context.ask(patch, "", 10s, [this](Context& later, const Result<Done>& done) {
      patching_ = false;
      patched_at_ = later.now;
      if (!done && !failing_) {
        later.log(LogLevel::warning, "Cannot set the node's conditions: " + done.error().message);
      }
      failing_ = !done;
    });
  }

 private:
  void plan(const Context& context, const Overview& overview, const std::vector<NodeCondition>& present,
            PatchConditions& patch) const {
    // Several conditions may have been given one name; a problem in any of them wins.
    std::map<std::string, NodeCondition> wanted;
    for (const auto& [condition, key] : condition_keys) {
      const std::string type = context.policy.text(key);
      if (type.empty() || is_built_in(type) || wanted[type].status == "True") continue;
      wanted[type] = wanted_condition(context, overview, condition);
    }
    const bool refresh = context.now >= patched_at_ + message_refresh;
    for (auto& [type, condition] : wanted) {
      const auto old = std::ranges::find(present, type, &NodeCondition::type);
      const bool same_status = old != present.end() && old->status == condition.status;
      const bool same_story =
          same_status && old->reason == condition.reason && (!refresh || old->message == condition.message);
      if (same_story || (same_status && condition.status == "False")) continue;
      condition.type = type;
      condition.since = same_status ? old->since : context.wall;
      patch.set.push_back(std::move(condition));
    }
    for (const NodeCondition& old : present) {
      if (old.message.starts_with(signature) && !wanted.contains(old.type)) patch.remove.push_back(old.type);
    }
  }

  std::shared_ptr<Link> link_;
  bool patching_ = false;
  bool failing_ = false;
  Time patched_at_ = Time{} - message_refresh;
  Duration gap_ = shortest_gap;
};

}  // namespace

std::vector<std::string> find_our_conditions(const ApiNode& node) {
  std::vector<std::string> types;
  for (const NodeCondition& condition : node.conditions) {
    if (condition.message.starts_with(signature)) types.push_back(condition.type);
  }
  return types;
}

std::unique_ptr<Reporter> make_condition_reporter(std::shared_ptr<Link> link) {
  return std::make_unique<ConditionReporter>(std::move(link));
}

}  // namespace watchdog::cluster
