#pragma once

#include <set>

#include "engine/modules.h"
#include "remediation/alert_queue.h"
#include "remediation/incident_tracker.h"
#include "remediation/notifier.h"

namespace watchdog {

using JobId = std::uint64_t;

// All that a step wants from the outside.
struct Effects {
  std::vector<std::pair<JobId, Job>> jobs;
  std::vector<LogRecord> log;
  Time wake;
  bool notify = false;  // Send WATCHDOG=trigger, and call acknowledge_notify() when systemd answers.
};

struct EngineOptions {
  bool once = false;  // Diagnose once and repair nothing.
  std::set<CheckInfo> only{};
  bool can_notify = true;
};

// The whole of the watchdog's judgement, as a function of its state, the replies and the time.
class Engine final : private Context {
 public:
  Engine(Modules modules, Policy first_policy, EngineOptions options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Each job gets exactly one reply. It takes effect in the next step, as of the time at which it arrived.
  void deliver(JobId id, Result<std::string> reply, Time arrived);
  Effects step(Time time, WallTime wall_time);

  void set_policy(Policy new_policy);
  // Until that time; with one that has passed, repairs resume. Needs loaded().
  StateKeeper::Revision pause(Time until, std::string user = "", std::string reason = "");
  // The repair that an operator could allow now, or why there is none.
  Result<HeldRepair> held_repair(const Incident& incident) const {
    return incidents_.held_repair(*this, incident);
  }
  void approve(const std::string& incident_id, const HeldRepair& repair, const std::string& user);
  void acknowledge_notify() { notifier_.acknowledge(*this); }
  // What only the supervisor knows to be wrong. It shows from the next step.
  void set_service_gaps(std::vector<Gap> gaps) { service_gaps_ = std::move(gaps); }
  // For our own shutdown: what is under way ends, and nothing new starts.
  void stop_repairing() { stopping_ = true; }

  // Under `once`: whether the report is final.
  bool settled() const;
  // Marks the checks that have not settled as unknown.
  Report final_report() const;

  // Whether replies may wait a moment for each other.
  bool is_calm() const { return calm; }
  bool loaded() const { return shared_.keeper.loaded(); }
  // Whether stopping now would lose nothing.
  bool at_rest() const {
    return shared_.actions_running == 0 && shared_.keeper.all_settled() && !alerts_.just_started(now);
  }
  const Policy& current_policy() const { return policy_; }
  const Report& report() const { return report_; }
  const State& state() const { return shared_.keeper.state(); }
  const StateKeeper& keeper() const { return shared_.keeper; }
  NodeView& view() { return view_; }
  const NodeView& view() const { return view_; }
  std::vector<BudgetUse> budgets() const;
  std::map<std::string, std::string> holds() const { return incidents_.holds(); }
  std::string pause_reason() const { return shared_.pause_reason(*this); }

 private:
  struct Reply {
    JobId id;
    Result<std::string> bytes;
    Time arrived;
  };

  void start(Job job, OnBytes on_reply) override;
  void wake_at(Time time) override;
  bool has_settled(const CheckInfo& check) const override;
  void record_latency(const CheckInfo& check, const std::string& runtime, Duration latency) override;
  void log(LogLevel level, std::string message) override;

  bool runs(const CheckInfo& check) const;
  bool all_is_well() const;
  void gather_report();
  void add_own_gaps(std::vector<Gap>& gaps) const;
  void log_new_gaps();

  Policy policy_;
  NodeView view_;
  Report report_;
  Modules modules_;
  EngineOptions options_;
  RemediationContext shared_;
  IncidentTracker incidents_{shared_};
  AlertQueues alerts_{shared_};
  Notifier notifier_{shared_, options_.can_notify};
  Latencies latencies_;
  std::vector<Gap> service_gaps_;
  std::set<std::string> logged_gaps_;

  bool stopping_ = false;
  JobId last_job_ = 0;
  std::map<JobId, OnBytes> waiting_;
  std::vector<Reply> replies_;
  Effects effects_;
};

}  // namespace watchdog
