#pragma once

#include <set>

#include "core/modules.h"
#include "core/response/responder.h"

namespace watchdog {

using JobId = std::uint64_t;

// All that a step wants from the outside.
struct Effects {
  std::vector<std::pair<JobId, Job>> jobs;
  std::vector<LogRecord> log;
  Time wake;
  bool notify = false;
};

struct EngineOptions {
  bool once = false;  // Diagnose once and repair nothing.
  std::set<CheckName> only{};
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
  // Until that time; with nothing, repairs resume. Needs loaded().
  void pause(std::optional<Time> until);
  // For our own shutdown: what is under way ends, and nothing new starts.
  void stop_repairing() { stopping_ = true; }

  // Under `once`: whether the report is final.
  bool settled() const;
  // Marks the checks that have not settled as unknown.
  Report final_report() const;

  // Whether replies may wait a moment for each other.
  bool is_calm() const { return calm; }
  bool loaded() const { return desk_.keeper.loaded(); }
  // Whether stopping now would lose nothing.
  bool at_rest() const { return desk_.actions_running == 0 && desk_.keeper.all_settled(); }
  const Policy& current_policy() const { return policy_; }
  const Report& report() const { return report_; }
  const State& state() const { return desk_.keeper.state(); }
  const std::string& state_problem() const { return desk_.keeper.problem(); }
  NodeView& view() { return view_; }
  const NodeView& view() const { return view_; }
  std::vector<BudgetUse> budgets() const;
  std::map<std::string, std::string> holds() const { return responder_.holds(); }
  std::string pause_reason() const { return desk_.pause_reason(*this); }

 private:
  struct Reply {
    JobId id;
    Result<std::string> bytes;
    Time arrived;
  };

  void start(Job job, OnBytes on_reply) override;
  void wake_at(Time time) override;
  bool has_settled(CheckName check) const override;
  void record_latency(CheckName check, const std::string& runtime, Duration latency) override;
  void log(LogLevel level, std::string message) override;

  bool runs(CheckName check) const;
  bool all_is_well() const;
  void gather_report();

  Policy policy_;
  NodeView view_;
  Report report_;
  Modules modules_;
  EngineOptions options_;
  Desk desk_;
  Responder responder_{desk_};

  bool stopping_ = false;
  JobId last_job_ = 0;
  std::map<JobId, OnBytes> waiting_;
  std::vector<Reply> replies_;
  Effects effects_;
};

}  // namespace watchdog
