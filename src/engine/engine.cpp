#include "engine/engine.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/keys.h"
#include "remediation/budgets.h"

namespace watchdog {
namespace {

// By this long after its grace period, an ordinary pod has ended and we have heard of it.
constexpr Duration usual_deletion = 15s;

}  // namespace

Engine::Engine(Modules modules, Policy first_policy, EngineOptions options)
    : Context(policy_, view_, report_),
      policy_(std::move(first_policy)),
      modules_(std::move(modules)),
      options_(std::move(options)) {
  if (options_.once) limits_ = single_pass;
}

void Engine::deliver(JobId id, Result<std::string> reply, Time arrived) {
  replies_.push_back({id, std::move(reply), arrived});
}

Effects Engine::step(Time time, WallTime wall_time) {
  if (started_ == Time{}) started_ = time;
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
    if (!runs(check->info())) {
      check->withdraw(view_);
    } else if (!stopping_) {
      check->advance(*this);
    }
  }
  gather_report();

  if (options_.once) {
    // Checks wait for each other's findings, and see them only in the next step.
    wake_at(now + (had_replies ? 0ms : 20ms));
  } else {
    if (loaded() && !stopping_) {
      if (!notifier_.triggered()) incidents_.advance(*this, report_);
      alerts_.advance(*this);
      effects_.notify = notifier_.advance(*this);
    }
    if (loaded() && !stopping_) {
      const Overview overview{report_, state(), latencies_, budgets(), !pause_reason().empty()};
      for (const auto& reporter : modules_.reporters) reporter->advance(*this, overview);
    }
    shared_.keeper.advance(*this);
    log_new_gaps();
  }
  policy_changed = false;
  calm = all_is_well();
  if (!calm) wake_at(now + alert_tick);
  effects_.log = std::exchange(shared_.log, {});
  return std::exchange(effects_, {});
}

bool Engine::all_is_well() const {
  const auto lingers = [this](const auto& pod) {
    return pod.second.deleted_at && now >= *pod.second.deleted_at + usual_deletion;
  };
  return !options_.once && !stopping_ && loaded() && at_rest() &&
         overall_verdict(report_) == Verdict::healthy && view_.suspects.empty() && pause_reason().empty() &&
         std::ranges::all_of(report_.checks, [](const CheckStatus& status) { return status.streak == 0; }) &&
         std::ranges::all_of(state().incidents, [](const Incident& it) { return it.ended.has_value(); }) &&
         std::ranges::none_of(view_.pods, lingers);
}

void Engine::gather_report() {
  Report report;
  report.checks.reserve(report_.checks.size());
  report.gauges.reserve(report_.gauges.size());
  for (const auto& check : modules_.checks) {
    if (runs(check->info())) check->report(*this, report);
  }
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::critical) continue;
    if (finding.drill) {
      for (Finding& victim : report.findings) victim.drill |= victim.cause_subject == finding.subject;
    }
    for (CheckStatus& status : report.checks) {
      if (status.verdict == Verdict::healthy && covers(status, finding.reason, finding.runtime)) {
        status.verdict = Verdict::unhealthy;
      }
    }
  }
  if (!options_.once) add_own_gaps(report.gaps);
  alerts_.report(*this, report);
  report_ = std::move(report);
}

void Engine::add_own_gaps(std::vector<Gap>& gaps) const {
  gaps.insert(gaps.end(), service_gaps_.begin(), service_gaps_.end());
  if (const std::string& problem = shared_.keeper.problem(); loaded() && !problem.empty()) {
    gaps.push_back(
        {"state-unwritable", cat("the state cannot be saved, so there is no reboot: ", problem),
         "make /var/lib/runtime-watchdog writable; until then, a reboot of the node loses a pause"});
  }
  const Duration window = std::max<Duration>(reboot_budget(policy_).window, 1h);
  const bool damaged = state().damaged_at > now - window;
  if (state().lost_at > now - window) {
    gaps.push_back(
        {"state-lost",
         cat(damaged ? state().damage : "the saved state could not be read, and may hold a pause",
             "; budgets count as spent for reboots and disruptive repairs"),
         "run `runtime-watchdog pause` if repairs should be paused and are not, and check the disk"});
  } else if (damaged) {
    gaps.push_back(
        {"state-damaged", state().damage, "find out what else writes to the file, and check the disk"});
  }
  if (!notifier_.hold().empty()) {
    gaps.push_back({"notify-held", cat("an escalation waits to be handed to systemd: ", notifier_.hold()),
                    "read it with `runtime-watchdog incidents`"});
  }
}

void Engine::log_new_gaps() {
  std::set<std::string> current;
  for (const Gap& gap : report_.gaps) {
    // A count or an age that changes does not make it a new gap.
    std::string key = gap.kind + gap.message;
    std::erase_if(key, [](char letter) { return letter >= '0' && letter <= '9'; });
    if (!current.insert(key).second || logged_gaps_.contains(key)) continue;
    shared_.log.push_back({.level = LogLevel::warning,
                           .message = cat("Gap ", gap.kind, ": ", gap.message, ". Remedy: ", gap.remedy),
                           .fields = {{"GAP", gap.kind}, {"REMEDY", gap.remedy}}});
  }
  logged_gaps_ = std::move(current);
}

void Engine::set_policy(Policy new_policy) {
  policy_ = std::move(new_policy);
  policy_changed = true;
  incidents_.policy_changed();
}

StateKeeper::Revision Engine::pause(Time until, std::string user, std::string reason) {
  State& saved = shared_.keeper.state();
  const bool was_paused = saved.paused_until > now;
  saved.paused_until = until;
  saved.pause_user = std::move(user);
  if (!was_paused || !reason.empty()) saved.pause_reason = std::move(reason);
  return shared_.keeper.changed();
}

void Engine::approve(const std::string& incident_id, const HeldRepair& repair, const std::string& user) {
  if (Incident* incident = shared_.find_incident(incident_id))
    incidents_.approve(*this, *incident, repair, user);
}

bool Engine::settled() const {
  const auto checks = all_checks();
  return std::all_of(checks.begin(), checks.end(), [this](const CheckInfo& entry) {
    return (!options_.only.empty() && !options_.only.contains(entry)) || has_settled(entry);
  });
}

Report Engine::final_report() const {
  Report report = report_;
  for (const CheckInfo& entry : all_checks()) {
    if (has_settled(entry)) continue;
    const auto is_own = [&entry](const CheckStatus& status) { return status.check == entry; };
    if (std::none_of(report.checks.begin(), report.checks.end(), is_own)) report.checks.push_back({entry});
    for (CheckStatus& status : report.checks) {
      if (!is_own(status) || status.idle || status.verdict == Verdict::unhealthy) continue;
      status.verdict = Verdict::unknown;
      status.detail = "it did not finish in time";
    }
  }
  if (options_.only.empty()) return report;
  std::erase_if(report.checks,
                [this](const CheckStatus& status) { return !options_.only.contains(status.check); });
  std::erase_if(report.findings,
                [this](const Finding& finding) { return !options_.only.contains(finding.reason.check); });
  return report;
}

std::vector<BudgetUse> Engine::budgets() const {
  std::map<std::string, NamedBudget> limits;
  const auto add = [&](Action action, const Reason& reason, const std::string& unit) {
    const NamedBudget budget = budget_for(action, reason, unit, policy_);
    limits.try_emplace(budget.name, budget);
  };
  for (const WatchedUnit& watched : report_.units) add(Action::restart, watched.reason, watched.unit);
  for (const BudgetUses* spent : {&state().spent, &state().spent_observing}) {
    for (const auto& [name, times] : *spent) {
      if (const std::optional<Reason> reason = Reason::named(base_name(name)))
        add(name.starts_with("restart/") ? Action::restart : Action::kill, *reason, "");
    }
  }
  const std::string reboot(name_of(Action::reboot));
  limits.emplace(reboot, NamedBudget{reboot, reboot_budget(policy_), policy_.observing()});

  std::vector<BudgetUse> uses;
  uses.reserve(limits.size());
  for (const auto& [name, budget] : limits) {
    BudgetUse& use = uses.emplace_back(use_of(state(), budget, now));
    if (name != reboot || !use.lost_for) continue;
    // Every reboot is disruptive.
    use.used = std::max(use.used, use.limit);
    use.refills_in = std::max(use.refills_in, std::exchange(use.lost_for, std::nullopt));
  }
  return uses;
}

void Engine::start(Job job, OnBytes on_reply) {
  waiting_.emplace(++last_job_, std::move(on_reply));
  effects_.jobs.emplace_back(last_job_, std::move(job));
}

void Engine::wake_at(Time time) {
  effects_.wake = std::min(effects_.wake, time);
}

bool Engine::has_settled(const CheckInfo& check) const {
  return !runs(check) || std::all_of(modules_.checks.begin(), modules_.checks.end(), [&](const auto& other) {
    return other->info() != check || other->settled(*this);
  });
}

void Engine::record_latency(const CheckInfo& check, const std::string& runtime, Duration latency) {
  Histogram& histogram = latencies_[{check, runtime}];
  const auto* bound = std::lower_bound(Histogram::bounds.begin(), Histogram::bounds.end(), latency);
  ++histogram.counts.at(static_cast<std::size_t>(bound - Histogram::bounds.begin()));
  histogram.sum += latency;
}

void Engine::log(LogLevel level, std::string message) {
  shared_.log.push_back({level, std::move(message)});
}

bool Engine::runs(const CheckInfo& check) const {
  // Every other check builds on the list, so Enabled=no only silences that one.
  if (check.name == "list") return true;
  if (options_.only.empty()) return policy_.flag(keys::of(check).enabled);
  return std::any_of(options_.only.begin(), options_.only.end(), [check](const CheckInfo& wanted) {
    return wanted == check || contains(wanted.needs, name_of(check));
  });
}

}  // namespace watchdog
