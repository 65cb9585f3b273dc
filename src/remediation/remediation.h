#pragma once

#include <variant>

#include "remediation/approval.h"
#include "remediation/context.h"
#include "remediation/gate.h"

namespace watchdog {

// Takes one incident through its rule's Actions and then its Escalate. What must not happen twice is decided
// from the incident's saved records, so a new Remediation can take over after our restart.
//
//   Ready --the gate allows a step--> Saving --saved--> Running --reply--> Proving --ProofSec--> Ready
//
// Saving goes back to Ready if the step is no longer wanted. A step that needs no proof skips Proving.
class Remediation {
 public:
  explicit Remediation(RemediationContext& shared) : shared_(shared) {}

  // Called in each step in which the finding is there and its check can tell.
  void advance(Context& context, Incident& incident, const Finding& finding);
  // For an incident that must escalate although its finding has gone. True once Escalate has run whole.
  bool escalate_without_finding(Context& context, Incident& incident, const std::string& cause);
  // Refunds the budget of an action that was reserved but never started.
  void cancel_pending_action(Incident& incident);
  // Goes back to the first step, since a hold or an observation may not apply under the new policy.
  void policy_changed();
  // See find_held_repair().
  Result<HeldRepair> held_repair(const Context& context, const Incident& incident,
                                 const Finding& finding) const;

  bool running() const { return std::holds_alternative<Running>(phase_); }
  // Why the next action is held; empty if it is not.
  const std::string& hold() const { return hold_; }

 private:
  struct Ready {};
  // The budget and the attempt are saved first, so that dying half-way can neither refill the one nor repeat
  // the other.
  struct Saving {
    Step step;
    bool escalation = false;
    std::string budget_name;
    StateKeeper::Revision revision = 0;
  };
  struct Running {
    std::string budget_name;
  };
  struct Proving {
    Time until;
  };

  enum class StepResult { pending, held, passed };

  // The transitions.
  void enter_saving(const Context& context, Incident& incident, const PlannedAction& action, bool escalation,
                    bool approved);
  void enter_running(Context& context, Incident& incident, const PlannedAction& action);
  void leave_running(Context& context, Incident& incident, Action action, const Result<ActionReply>& reply);
  void leave_proving(Context& context);

  void withdraw_predicted_escalation(const Context& context, Incident& incident);
  void record_pause(Context& context, Incident& incident, const Finding& finding, const Rule& rule);
  void run_actions(Context& context, Incident& incident, const Finding& finding, const Rule& rule);
  bool run_escalation(Context& context, Incident& incident, const Finding& finding, const Rule& rule);
  StepResult run_step(Context& context, Incident& incident, const PlannedAction& action, const Rule& rule,
                      bool escalation);
  StepResult withhold(Context& context, Incident& incident, const PlannedAction& action,
                      const GateDecision& decision, bool escalation);
  StepResult observe(Context& context, Incident& incident, const PlannedAction& action, bool escalation);
  void escalate(Context& context, Incident& incident, const std::string& cause);

  // One run through the rule's Actions.
  struct Pass {
    std::size_t next = 0;
    bool dumped = false;
    bool repaired = false;
    std::string failure;
  };

  RemediationContext& shared_;
  std::variant<Ready, Saving, Running, Proving> phase_;
  std::vector<Step> steps_;
  Pass pass_;
  Time escalation_proof_until_;  // A step of Escalate that may have helped delays a later repair or reboot.
  std::string hold_;
};

}  // namespace watchdog
