#include "engine/keys.h"

#include <deque>
#include <map>

#include "base/text.h"
#include "remediation/budgets.h"

namespace watchdog::keys {
namespace {

// Keys hold views, so the names of their sections have to stay somewhere.
struct Tables {
  Tables();

  std::deque<std::string> sections;
  std::map<std::string_view, CheckKeys> checks;
  std::map<std::string_view, RuleKeys> rules;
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

RuleKeys make_keys(std::string_view section, const Reason& reason) {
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
    checks.emplace(check.name, make_keys(sections.emplace_back(cat("Check ", check.name)), check));
  }
  for (const Reason& reason : all_reasons()) {
    rules.emplace(reason.name, make_keys(sections.emplace_back(cat("Rule ", reason.name)), reason));
  }
}

const Tables& tables() {
  static const Tables made;
  return made;
}

}  // namespace

const CheckKeys& of(const CheckInfo& check) {
  return tables().checks.at(check.name);
}

const RuleKeys& of(const Reason& reason) {
  return tables().rules.at(reason.name);
}

std::vector<Key> common() {
  std::vector<Key> all{mode,         reboot_budget, reboot_sentinel, proof_wait,
                       outcome_wait, backoff,       start_allowance, term_grace};
  for (const CheckInfo& info : all_checks()) {
    const CheckKeys& check = of(info);
    all.insert(all.end(), {check.enabled, check.period, check.timeout, check.failure_threshold});
  }
  for (const Reason& reason : all_reasons()) {
    const RuleKeys& rule = of(reason);
    all.insert(all.end(), {rule.mode, rule.actions, rule.allow_risky, rule.disruptive_after, rule.budget,
                           rule.escalate, rule.escalate_after});
  }
  return all;
}

}  // namespace watchdog::keys
