// ExecTimeout and ExecFailed: runs the command of each [Exec] section in the containers that it selects.
#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "checks/exec/keys.h"
#include "checks/exec/reasons.h"
#include "checks/exec/target.h"
#include "checks/list/reasons.h"
#include "checks/list/restart.h"
#include "checks/list/unit.h"
#include "checks/tasks/reasons.h"

namespace watchdog::exec {
namespace {

// No command starts unless the run has this much time left after the command's timeout.
constexpr Duration min_cleanup_time = 1s;
constexpr Duration min_shim_timeout = 2s;
constexpr std::size_t max_burst = 32;

using TargetId = std::pair<std::string, std::string>;  // The canary's name and the container's id.
using ListStates = std::vector<std::pair<std::optional<Time>, Health>>;

const Finding* find_tasks_finding(const Report& report, const Target& target) {
  for (const Finding& finding : report.findings) {
    if (finding.reason.check != checks::tasks) continue;
    const bool in_shim = finding.reason == reasons::ShimUnresponsive;
    const bool same_pod = !target.pod_uid.empty() && finding.pod_uid == target.pod_uid;
    const bool everywhere = finding.container.empty() && finding.runtime == target.runtime &&
                            (in_shim || finding.reason == reasons::OciRuntimeHung);
    if (finding.container == target.container || (in_shim && same_pod) || everywhere) return &finding;
  }
  return nullptr;
}

// cri-dockerd neither tells a command's pid nor ends it at the timeout, so Docker is asked directly.
const Runtime* executor_of(const Target& target, const NodeView& node) {
  const Runtime* runtime = node.find_runtime(target.runtime);
  if (runtime == nullptr || runtime->endpoint.kind != RuntimeKind::cri_dockerd) return runtime;
  const Runtime* docker = node.find_runtime(runtime->depends_on);
  return docker != nullptr ? docker : runtime;
}

bool policy_allows_restart(const Policy& policy, const Runtime& runtime) {
  return !runtime.unit.empty() &&
         std::ranges::count(policy.rule(reasons::ExecTimeout).actions, Action::restart, &Step::action) > 0;
}

// MaxConcurrent, or more if the run would end before every command had had its turn.
std::size_t max_concurrent(const Context& context, std::size_t commands, Duration timeout) {
  const auto rounds =
      static_cast<std::size_t>(std::max<std::int64_t>(1, context.time_left() / (timeout + min_cleanup_time)));
  return std::max(static_cast<std::size_t>(context.policy.number(keys::concurrency)),
                  std::min((commands + rounds - 1) / rounds, max_burst));
}

class CanaryCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::exec; }

  void advance(Context& context) override {
    if (context.policy_changed) reloaded_at_ = context.now;
    context.node.label_keys = label_keys_of(context.policy);
    select(context);
    start_due(context);
    for (const Runtime& runtime : context.node.runtimes) probe_unit(context, runtime);
  }

  void withdraw(NodeView& node) const override { node.label_keys.clear(); }

  void report(const Context& context, Report& report) const override {
    for (const std::string& section : unmatched_sections_) {
      report.gaps.push_back(
          {"exec-unmatched", cat("[Exec ", section, "] matches no running container"),
           "compare its Container=, Pod=, Namespace= and Label= with what runs on this node"});
    }
    for (const Runtime& runtime : context.node.runtimes) {
      std::vector<const Target*> targets;
      for (const auto& [id, target] : targets_) {
        if (target.runtime == runtime.name) targets.push_back(&target);
      }
      report.checks.push_back(targets.empty() ? status_without_targets(runtime)
                                              : status_of(runtime, targets));
      if (targets.empty()) continue;
      for (Finding& finding : findings_of(runtime, targets, context.policy)) {
        if (finding.reason == reasons::ExecTimeout && finding.severity == Severity::critical) {
          propose_restart(context, runtime, finding);
        }
        report.findings.push_back(std::move(finding));
      }
    }
  }

  bool settled(const Context& context) const override {
    const auto waits = [](const auto& entry) {
      return !entry.second.started && entry.second.not_run.empty();
    };
    return context.has_settled(checks::list) && busy_.empty() && std::ranges::none_of(targets_, waits);
  }

 private:
  // A restart needs a fresh state of the runtime's unit, so that is read while commands time out.
  void probe_unit(Context& context, const Runtime& runtime) {
    const auto times_out = [&](const auto& entry) {
      return entry.second.runtime == runtime.name && entry.second.is_timing_out();
    };
    if (std::ranges::none_of(targets_, times_out) || !policy_allows_restart(context.policy, runtime)) {
      units_.erase(runtime.name);
      return;
    }
    Probe<UnitProbe>& unit = units_.try_emplace(runtime.name, runtime.unit).first->second;
    if (unit.due(context, 2s)) unit.start(context, {runtime.unit}, 5s);
  }

  void propose_restart(const Context& context, const Runtime& runtime, Finding& finding) const {
    if (!policy_allows_restart(context.policy, runtime)) return;
    finding.unit = runtime.unit;
    const auto unit = units_.find(runtime.name);
    if (unit == units_.end() || !unit->second.reply() || unit->second.error()) {
      finding.proposals.push_back({.action = Action::restart, .unit = runtime.unit, .due = false});
    } else {
      finding.proposals.push_back(propose_runtime_restart(context, runtime, *unit->second.reply()));
    }
  }

  CheckStatus status_without_targets(const Runtime& runtime) const {
    CheckStatus status{.check = info(), .runtime = runtime.name};
    if (!unmatched_.empty()) {
      status.detail = cat("no running container matches \"", unmatched_, '"');
    } else if (has_canaries_ && !runtime.listed_at && runtime.health != Health::stopped) {
      status.detail = cat(runtime.name, " has not listed its containers");
    } else {
      status.verdict = Verdict::healthy;
      status.idle = true;
      status.detail = has_canaries_ ? "no running container is selected" : "the policy has no [Exec] section";
    }
    return status;
  }

  // Follows the policy and the inventory. A target keeps its history while its command stays the same.
  void select(const Context& context) {
    // Matching is costly, so between two lists it is repeated only once a second.
    ListStates lists;
    for (const Runtime& runtime : context.node.runtimes)
      lists.emplace_back(runtime.listed_at, runtime.health);
    if (selected_at_ && context.now - *selected_at_ < 1s && lists == selected_from_) return;
    selected_at_ = context.now;
    selected_from_ = std::move(lists);
    const std::vector<Canary> canaries = read_canaries(context);
    has_canaries_ = !canaries.empty();
    unmatched_.clear();
    unmatched_sections_.clear();
    // A list keeps only the labels that the policy of its time asked for.
    const auto all_listed = [&](const Canary& canary) {
      const std::optional<Time> since = canary.labels.empty() ? std::nullopt : reloaded_at_;
      return context.node.discovered &&
             std::ranges::all_of(context.node.runtimes, [since](const Runtime& runtime) {
               return runtime.listed_at > since || runtime.health == Health::stopped;
             });
    };
    std::map<TargetId, Target> targets;
    for (const Canary& canary : canaries) {
      const std::vector<Selected> selected = select_containers(canary, context.node);
      if (selected.empty() && canary.from_command_line) {
        unmatched_ = join(canary.containers, " ");
      } else if (selected.empty() && all_listed(canary)) {
        unmatched_sections_.push_back(canary.name);
      }
      for (const auto& [runtime, container] : selected) {
        const TargetId id{canary.name, container->id};
        Target& target = targets[id];
        const auto known = targets_.find(id);
        if (known != targets_.end() && known->second.canary.command == canary.command) {
          target = std::move(known->second);
        }
        target.canary = canary;
        target.runtime = runtime->name;
        target.container = container->id;
        target.container_name = container->name;
        target.pod = container->pod;
        target.pod_uid = container->pod_uid;
      }
    }
    targets_ = std::move(targets);
  }

  void start_due(Context& context) {
    std::vector<Target*> due;
    for (auto& [id, target] : targets_) {
      if (target.is_stopped_permanently()) continue;
      context.keep_pace(target.canary.period);
      if (!target.started || context.now - *target.started >= context.period(target.canary.period)) {
        due.push_back(&target);
      }
    }
    std::ranges::stable_sort(due, {}, [](const Target* target) {
      return std::pair(!target->canary.from_command_line, target->started);
    });
    for (Target* target : due) {
      // One at a time in a container, so that what one leaves behind is not blamed on another.
      if (busy_.contains(target->container)) continue;
      if (std::string obstacle = find_obstacle(context, *target); !obstacle.empty()) {
        target->not_run = cat("not run in ", target->place(), ": ", obstacle);
      } else if (busy_.size() < max_concurrent(context, targets_.size(), target->canary.timeout)) {
        run(context, *target);
      }
    }
  }

  static std::string find_obstacle(const Context& context, const Target& target) {
    const Runtime* runtime = executor_of(target, context.node);
    if (runtime == nullptr || runtime->health != Health::answering) return "the runtime is not answering";
    if (context.node.shutting_down) return "the node is shutting down";
    if (const Finding* finding = find_tasks_finding(context.previous, target)) {
      return cat("an exec could make ", name_of(finding->reason), " worse");
    }
    if (context.time_left() < target.canary.timeout + min_cleanup_time) return "no time was left";
    return "";
  }

  void run(Context& context, Target& target) {
    const Runtime& runtime = *executor_of(target, context.node);
    const Runtime* lower = context.node.find_runtime(runtime.depends_on);
    const RunRequest request{.endpoint = runtime.endpoint,
                             .container = target.container,
                             .command = target.canary.command,
                             .timeout = target.canary.timeout,
                             .shim_timeout = std::max(target.canary.timeout, min_shim_timeout),
                             .daemons = {runtime.process.pid, lower != nullptr ? lower->process.pid : 0},
                             .left_behind = target.left_behind,
                             .unsettled_exec = target.last ? target.last->unsettled_exec : ""};
    const Duration limit =
        std::min(request.shim_timeout + request.timeout + cleanup_allowance, context.time_left());
    target.started = context.now;
    busy_.insert(target.container);
    context.ask(request, target.container, limit,
                [this, id = TargetId{target.canary.name, target.container}, command = request.command](
                    Context& later, const Result<RunResult>& result) {
                  busy_.erase(id.second);
                  const auto found = targets_.find(id);
                  if (found == targets_.end() || found->second.canary.command != command) return;
                  record(later, found->second, result);
                });
  }

  static void record(Context& context, Target& target, Result<RunResult> result) {
    if (!result) {
      target.not_run = cat("not run in ", target.place(), ": ", result.error().message);
      return;
    }
    // Only someone who has just typed the command gets to see its output.
    if (!target.canary.from_command_line) result->output.clear();
    const auto shortage = context.node.shortages.find(target.runtime);
    if (result->is_late() && result->overload.empty() && shortage != context.node.shortages.end()) {
      result->overload = shortage->second;
    }
    target.record(*result);
    if (result->ending == Ending::not_running || result->ending == Ending::withheld) return;
    context.record_latency(checks::exec, target.runtime, result->latency);
    if (target.just_timed_out()) context.node.suspects.insert(target.container);
  }

  std::map<TargetId, Target> targets_;
  std::set<std::string> busy_;                     // Containers with a command of ours in them.
  std::map<std::string, Probe<UnitProbe>> units_;  // By runtime.
  ListStates selected_from_;
  std::optional<Time> selected_at_;
  std::optional<Time> reloaded_at_;
  bool has_canaries_ = false;
  std::string unmatched_;  // The argument of `check --exec`, if it matches no container.
  std::vector<std::string> unmatched_sections_;
};

}  // namespace
}  // namespace watchdog::exec

namespace watchdog {

void add_exec_module(Modules& modules) {
  namespace own = exec::keys;
  modules.checks.push_back(std::make_unique<exec::CanaryCheck>());
  modules.add({own::container, own::pod, own::pod_namespace, own::label, own::command, own::period,
               own::timeout, own::failure_threshold, own::concurrency, own::common_cause});
  modules.add(reasons::of_exec);
  exec::add_validators(modules);
  exec::add_error_rate_check(modules);
}

}  // namespace watchdog
