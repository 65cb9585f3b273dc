#include <algorithm>

#include "base/text.h"
#include "checks/exec/checks.h"
#include "checks/exec/keys.h"
#include "checks/exec/reasons.h"
#include "checks/exec/restart.h"
#include "checks/exec/target.h"
#include "checks/list/reasons.h"
#include "checks/tasks/reasons.h"

namespace watchdog::exec {
namespace {

// Under `check`, nothing starts that could not also be cleaned up before we exit.
constexpr Duration once_limit = 12s;
constexpr Duration once_cleanup = 1s;
constexpr std::size_t once_concurrency = 32;
constexpr Duration shortest_shim_timeout = 2s;

using TargetId = std::pair<std::string, std::string>;  // The canary's name and the container's id.

const Finding* find_wedge(const Report& report, const Target& target) {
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

class CanaryCheck final : public Check {
 public:
  CheckInfo info() const override { return checks::exec; }

  void advance(Context& context) override {
    if (!began_) began_ = context.now;
    if (context.once || !selected_at_ || context.now - *selected_at_ >= 1s) select(context);
    start_due(context);
    for (const Runtime& runtime : context.node.runtimes) {
      const auto times_out = [&](const auto& entry) {
        return entry.second.runtime == runtime.name && entry.second.is_timing_out();
      };
      restarts_.follow(context, runtime, std::any_of(targets_.begin(), targets_.end(), times_out));
    }
  }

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
          restarts_.proposal(context, runtime, finding);
        }
        report.findings.push_back(std::move(finding));
      }
    }
  }

  bool settled(const Context& context) const override {
    const auto waits = [](const auto& entry) {
      return !entry.second.started && entry.second.not_run.empty();
    };
    return context.has_settled(checks::list) && busy_.empty() &&
           std::none_of(targets_.begin(), targets_.end(), waits);
  }

 private:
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
    selected_at_ = context.now;
    const std::vector<Canary> canaries = read_canaries(context);
    has_canaries_ = !canaries.empty();
    unmatched_.clear();
    unmatched_sections_.clear();
    const bool all_listed =
        context.node.discovered && std::ranges::all_of(context.node.runtimes, [](const Runtime& runtime) {
          return runtime.listed_at || runtime.health == Health::stopped;
        });
    std::map<TargetId, Target> targets;
    for (const Canary& canary : canaries) {
      const std::vector<Selected> selected = select_containers(canary, context.node);
      if (selected.empty() && canary.from_command_line) {
        unmatched_ = join(canary.containers, " ");
      } else if (selected.empty() && all_listed) {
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
      if (target.is_stopped_for_good()) continue;
      context.keep_pace(target.canary.period);
      if (!target.started || (!context.once && context.now - *target.started >= target.canary.period)) {
        due.push_back(&target);
      }
    }
    if (due.empty()) return;
    const auto urgency = [](const Target* target) {
      return std::pair(!target->canary.from_command_line, target->started);
    };
    std::stable_sort(due.begin(), due.end(), [&](auto* a, auto* b) { return urgency(a) < urgency(b); });
    const std::size_t limit =
        context.once ? once_concurrency : static_cast<std::size_t>(context.policy.number(keys::concurrency));
    for (Target* target : due) {
      // One at a time in a container, so that our own commands cannot be mistaken for each other.
      if (busy_.contains(target->container)) continue;
      if (std::string obstacle = find_obstacle(context, *target); !obstacle.empty()) {
        target->not_run = cat("not run in ", target->place(), ": ", obstacle);
      } else if (busy_.size() < limit) {
        run(context, *target);
      }
    }
  }

  std::string find_obstacle(const Context& context, const Target& target) const {
    const Runtime* runtime = executor_of(target, context.node);
    if (runtime == nullptr || runtime->health != Health::answering) return "the runtime is not answering";
    if (context.node.shutting_down) return "the node is shutting down";
    if (const Finding* wedge = find_wedge(context.previous, target)) {
      return cat("an exec could make ", name_of(wedge->reason), " worse");
    }
    if (context.once && context.now + target.canary.timeout + once_cleanup > *began_ + once_limit) {
      return "no time was left";
    }
    return "";
  }

  void run(Context& context, Target& target) {
    const Runtime& runtime = *executor_of(target, context.node);
    const Runtime* lower = context.node.find_runtime(runtime.depends_on);
    const RunRequest request{.endpoint = runtime.endpoint,
                             .container = target.container,
                             .command = target.canary.command,
                             .timeout = target.canary.timeout,
                             .shim_timeout = std::max(target.canary.timeout, shortest_shim_timeout),
                             .daemons = {runtime.process.pid, lower != nullptr ? lower->process.pid : 0},
                             .left_behind = target.left_behind,
                             .unsettled_exec = target.last ? target.last->unsettled_exec : ""};
    const Duration limit = context.once ? *began_ + once_limit - context.now
                                        : request.shim_timeout + request.timeout + cleanup_allowance;
    target.started = context.now;
    busy_.insert(target.container);
    context.ask(request, target.container, limit,
                [this, id = TargetId{target.canary.name, target.container}, command = request.command](
                    Context& later, const Result<RunResult>& result) {
                  busy_.erase(id.second);
                  const auto found = targets_.find(id);
                  if (found == targets_.end() || found->second.canary.command != command) return;
                  take(later, found->second, result);
                });
  }

  static void take(Context& context, Target& target, Result<RunResult> result) {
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
  std::set<std::string> busy_;  // Containers with a command of ours in them.
  Restarts restarts_;
  std::optional<Time> began_;
  std::optional<Time> selected_at_;
  bool has_canaries_ = false;
  std::string unmatched_;  // What `check --exec` named in vain.
  std::vector<std::string> unmatched_sections_;
};

}  // namespace

std::unique_ptr<Check> make_canary_check() {
  return std::make_unique<CanaryCheck>();
}

}  // namespace watchdog::exec
