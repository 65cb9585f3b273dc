#include "engine/keys.h"

#include <deque>

#include "base/text.h"
#include "remediation/budgets.h"

namespace watchdog::keys {
namespace {

// Keys hold views, so the names of their sections have to stay somewhere.
struct Tables {
  Tables();

  std::deque<std::string> sections;
  std::vector<CheckKeys> checks;
  std::vector<RuleKeys> rules;
};

CheckKeys make_keys(std::string_view section, const CheckInfo& check) {
  return {
      number_key(section, "Enabled", KeyKind::flag, 1, "Whether the check runs."),
      duration_key(section, "PeriodSec", check.period, "From the start of one probe to the next.", 100ms),
      duration_key(section, "TimeoutSec", check.timeout, "When a probe counts as a miss.", 100ms),
      number_key(section, "FailureThreshold", KeyKind::count, check.failure_threshold,
                 "How many misses in a row make a streak.", 1),
  };
}

RuleKeys make_keys(std::string_view section, const ReasonInfo& reason) {
  const bool narrow = !reason.repairs.empty() && reason.repairs != "restart";
  return {
      text_key(section, "Mode", KeyKind::choice, "repair",
               "With observe, this rule alone does nothing. It cannot undo observe under [Watchdog].",
               "repair observe"),
      text_key(section, "Actions", KeyKind::steps, reason.default_actions,
               "What to do, in order, until the finding clears."),
      number_key(section, "AllowRisky", KeyKind::flag, 0,
                 "Whether to also run repairs that may lose data, or that are untried on this runtime."),
      duration_key(section, "DisruptiveAfterSec", forever,
                   "How long a repair that may stop running containers waits."),
      {.section = section,
       .name = "Budget",
       .kind = KeyKind::budget,
       .number = narrow ? 10 : 3,
       .window = 1h,
       .max = largest_budget,
       .help = "How often a repair may run: restart and start for each unit, the others for each reason."},
      text_key(section, "Escalate", KeyKind::steps, "",
               "What to do, once, when the actions have failed or the budget is spent."),
      duration_key(section, "EscalateAfterSec", 10min, "When a finding that nothing has cleared escalates."),
  };
}

Tables::Tables() {
  for (const CheckInfo& check : all_checks()) {
    checks.push_back(make_keys(sections.emplace_back(cat("Check ", check.name)), check));
  }
  for (const ReasonInfo& reason : all_reasons()) {
    rules.push_back(make_keys(sections.emplace_back(cat("Rule ", reason.name)), reason));
  }
}

const Tables& tables() {
  static const Tables made;
  return made;
}

}  // namespace

const CheckKeys& of(CheckName check) {
  return tables().checks.at(static_cast<std::size_t>(check));
}

const RuleKeys& of(Reason reason) {
  return tables().rules.at(static_cast<std::size_t>(reason));
}

std::vector<Key> common() {
  std::vector<Key> all{mode,         reboot_budget, reboot_sentinel, proof_wait,
                       outcome_wait, backoff,       start_allowance, term_grace};
  for (const CheckKeys& check : tables().checks) {
    all.insert(all.end(), {check.enabled, check.period, check.timeout, check.failure_threshold});
  }
  for (const RuleKeys& rule : tables().rules) {
    all.insert(all.end(), {rule.mode, rule.actions, rule.allow_risky, rule.disruptive_after, rule.budget,
                           rule.escalate, rule.escalate_after});
  }
  return all;
}

}  // namespace watchdog::keys
