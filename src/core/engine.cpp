#include "core/engine.h"

#include <algorithm>

#include "base/text.h"
#include "core/budgets.h"
#include "core/keys.h"

namespace watchdog {

Engine::Engine(Modules modules, Policy first_policy, EngineOptions options)
    : Context(policy_, view_, report_),
      policy_(std::move(first_policy)),
      modules_(std::move(modules)),
      options_(std::move(options)) {
  once = options_.once;
  desk_.can_notify = options_.can_notify;
}

void Engine::deliver(JobId id, Result<std::string> reply, Time arrived) {
  replies_.push_back({id, std::move(reply), arrived});
}

Effects Engine::step(Time time, WallTime wall_time) {
  effects_.wake = time + calm_tick;
  const bool had_replies = !replies_.empty();
  for (const Reply& reply : std::exchange(replies_, {})) {
    now = reply.arrived;
    wall = wall_time - (time - now);
    if (auto waiter = waiting_.extract(reply.id)) waiter.mapped()(*this, reply.bytes);
  }
  now = time;
  wall = wall_time;
  for (const auto& check : modules_.checks) {
    if (runs(check->name()) && !stopping_) check->advance(*this);
  }
  if (!runs(CheckName::tasks)) view_.suspects.clear();
  gather_report();

  if (once) {
    // Checks wait for each other's findings, and see them only in the next step.
    wake_at(now + (had_replies ? 0ms : 20ms));
  } else {
    if (loaded() && !stopping_) {
      responder_.advance(*this, report_);
      const Overview overview{report_, state(), desk_.tally, budgets(), !pause_reason().empty()};
      for (const auto& reporter : modules_.reporters) reporter->advance(*this, overview);
    }
    desk_.keeper.advance(*this);
  }
  calm = all_is_well();
  if (!calm) wake_at(now + alert_tick);
  effects_.log = std::exchange(desk_.log, {});
  effects_.notify = std::exchange(desk_.notify, false);
  return std::exchange(effects_, {});
}

bool Engine::all_is_well() const {
  return !once && !stopping_ && loaded() && at_rest() && overall_verdict(report_) == Verdict::healthy &&
         view_.suspects.empty() && pause_reason().empty() &&
         std::ranges::all_of(report_.checks, [](const CheckStatus& status) { return status.streak == 0; }) &&
         std::ranges::all_of(state().incidents, [](const Incident& it) { return it.ended.has_value(); }) &&
         std::ranges::none_of(view_.pods, [](const auto& pod) { return pod.second.deleted_at.has_value(); });
}

void Engine::gather_report() {
  Report report;
  report.checks.reserve(report_.checks.size());
  report.gauges.reserve(report_.gauges.size());
  for (const auto& check : modules_.checks) {
    if (runs(check->name())) check->report(*this, report);
  }
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::critical) continue;
    for (CheckStatus& status : report.checks) {
      if (status.verdict == Verdict::healthy && covers(status, finding.reason, finding.runtime)) {
        status.verdict = Verdict::unhealthy;
      }
    }
  }
  report_ = std::move(report);
}

void Engine::set_policy(Policy new_policy) {
  policy_ = std::move(new_policy);
  responder_.policy_changed();
  // What a check that no longer runs has left behind must not hold or allow a repair.
  if (!runs(CheckName::resources)) view_.shortages.clear();
  if (!runs(CheckName::pods)) {
    view_.pods_current = false;
    view_.paused_by.clear();
  }
  if (runs(CheckName::tasks)) return;
  for (Runtime& runtime : view_.runtimes) {
    runtime.stuck_shims.clear();
    runtime.most_shims_stuck = false;
    runtime.shims_pending = false;
    runtime.runs_cni_plugin = false;
  }
}

void Engine::pause(std::optional<Time> until) {
  desk_.keeper.state().paused_until = until;
  desk_.keeper.changed();
}

bool Engine::settled() const {
  const auto checks = all_checks();
  return std::all_of(checks.begin(), checks.end(), [this](const CheckInfo& entry) {
    return (!options_.only.empty() && !options_.only.contains(entry.check)) || has_settled(entry.check);
  });
}

Report Engine::final_report() const {
  Report report = report_;
  for (const CheckInfo& entry : all_checks()) {
    if (has_settled(entry.check)) continue;
    const auto is_own = [&entry](const CheckStatus& status) { return status.name == entry.check; };
    if (std::none_of(report.checks.begin(), report.checks.end(), is_own))
      report.checks.push_back({entry.check});
    for (CheckStatus& status : report.checks) {
      if (!is_own(status) || status.idle || status.verdict == Verdict::unhealthy) continue;
      status.verdict = Verdict::unknown;
      status.detail = "it did not finish in time";
    }
  }
  if (options_.only.empty()) return report;
  std::erase_if(report.checks,
                [this](const CheckStatus& status) { return !options_.only.contains(status.name); });
  std::erase_if(report.findings, [this](const Finding& finding) {
    return !options_.only.contains(info(finding.reason).check);
  });
  return report;
}

std::vector<BudgetUse> Engine::budgets() const {
  std::map<std::string, Budget> limits;
  const auto add = [&](Action action, Reason reason, const std::string& unit) {
    const Setting budget = policy_.get(keys::of(reason).budget);
    limits.try_emplace(budget_name(action, reason, unit), Budget{budget.number, budget.window});
  };
  for (const Runtime& runtime : view_.runtimes) {
    if (!runtime.unit.empty()) add(Action::restart, Reason::RuntimeUnresponsive, runtime.unit);
  }
  if (view_.kubelet && !view_.kubelet->unit.empty()) {
    add(Action::restart, Reason::KubeletUnresponsive, view_.kubelet->unit);
  }
  for (const auto& [name, times] : state().spent) {
    if (const std::optional<Reason> reason = find_reason(base_name(name))) add(Action::kill, *reason, "");
  }
  limits.emplace(name_of(Action::reboot), reboot_budget(policy_));

  std::vector<BudgetUse> uses;
  uses.reserve(limits.size());
  for (const auto& [name, budget] : limits) uses.push_back(use_of(state(), name, budget, now));
  return uses;
}

void Engine::start(Job job, OnBytes on_reply) {
  waiting_.emplace(++last_job_, std::move(on_reply));
  effects_.jobs.emplace_back(last_job_, std::move(job));
}

void Engine::wake_at(Time time) {
  effects_.wake = std::min(effects_.wake, time);
}

bool Engine::has_settled(CheckName check) const {
  return !runs(check) || std::all_of(modules_.checks.begin(), modules_.checks.end(), [&](const auto& other) {
    return other->name() != check || other->settled(*this);
  });
}

void Engine::record_latency(CheckName check, const std::string& runtime, Duration latency) {
  Histogram& histogram = desk_.tally.latencies[{check, runtime}];
  const auto* bound = std::lower_bound(Histogram::bounds.begin(), Histogram::bounds.end(), latency);
  ++histogram.counts.at(static_cast<std::size_t>(bound - Histogram::bounds.begin()));
  histogram.sum += latency;
}

void Engine::log(LogLevel level, std::string message) {
  desk_.log.push_back({level, std::move(message)});
}

bool Engine::runs(CheckName check) const {
  // Every other check builds on the list, so Enabled=no only silences that one.
  if (check == CheckName::list) return true;
  if (options_.only.empty()) return policy_.flag(keys::of(check).enabled);
  return std::any_of(options_.only.begin(), options_.only.end(), [check](CheckName wanted) {
    return wanted == check || contains(info(wanted).needs, name_of(check));
  });
}

}  // namespace watchdog
