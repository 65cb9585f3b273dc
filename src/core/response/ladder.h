#pragma once

#include "core/response/desk.h"
#include "core/response/gate.h"

namespace watchdog {

// Takes one incident through its rule's Actions and then its Escalate. What must not happen twice is decided
// from the incident's saved records, so a new Ladder can take over after a restart.
class Ladder {
 public:
  explicit Ladder(Desk& desk) : desk_(desk) {}

  // For a step in which the finding is there and its check can tell.
  void advance(Context& context, Incident& incident, const Finding& finding);
  // For any other step: gives up a move that has been paid for and not started.
  void stand_down(Incident& incident);
  // After a change of policy, a hold or an observation may no longer apply.
  void start_over();

  bool busy() const { return running_; }
  // Why the next action is held; empty if it is not.
  const std::string& hold() const { return hold_; }

 private:
  enum class Progress { pending, held, passed };

  struct Payment {
    Step step;
    bool escalation = false;
    std::string budget_name;
    StateKeeper::Revision revision = 0;
  };

  void climb(Context& context, Incident& incident, const Finding& finding, const Rule& rule);
  void end_pass(Context& context, Incident& incident);
  bool run_escalation(Context& context, Incident& incident, const Finding& finding, const Rule& rule);
  void escalate(Context& context, Incident& incident, const std::string& cause);
  Progress take(Context& context, Incident& incident, const Move& move, const Rule& rule, bool escalation);
  Progress pay_and_launch(Context& context, Incident& incident, const Move& move, bool escalation);
  void launch(Context& context, Incident& incident, const Move& move);
  void finish(Context& context, Incident& incident, Action action, const Result<ActionReply>& reply);

  Desk& desk_;
  std::vector<Step> steps_;
  std::size_t next_ = 0;
  int passes_ = 0;
  int dumped_pass_ = -1;
  bool repaired_ = false;  // In this pass.
  std::string failure_;    // In this pass.
  bool running_ = false;
  std::string running_budget_;
  Time quiet_until_;
  Time escalation_proof_until_;
  std::optional<Payment> payment_;
  std::string hold_;
};

}  // namespace watchdog
