#include <algorithm>

#include "base/text.h"
#include "checks/list/keys.h"
#include "checks/pods/keys.h"
#include "checks/pods/reasons.h"
#include "cli/doctor.h"
#include "clients/systemd.h"
#include "engine/keys.h"
#include "host/subprocess.h"
#include "policy/show.h"
#include "remediation/alerts.h"

namespace watchdog {
namespace {

// Who hears of an escalation, and who is meant to and would not.
struct Escalation {
  std::set<std::string> targets;
  std::map<std::string, std::string> broken;  // Each cause, with its remedy.
  std::vector<std::string> unheard;           // Critical reasons.
};

// Where systemd cannot be asked, as in an image, a step gets the benefit of the doubt.
bool trace_step(const Step& step, Systemd& systemd, Escalation& escalation) {
  std::vector<std::string> units;
  if (step.action == Action::start) {
    const std::string state = systemd.text(step.unit, "Unit", "LoadState");
    if (state == "loaded" || systemd.failure()) units.push_back(step.unit);
    if (units.empty())
      escalation.broken[cat(step.unit, " has LoadState=", state)] = "install that unit, or correct its name";
  } else if (step.action == Action::notify) {
    units = systemd.names("runtime-watchdog.service", "OnFailure");
    if (systemd.failure()) units.emplace_back("the OnFailure= units");
    if (units.empty())
      escalation.broken["notify starts no unit"] = "give runtime-watchdog.service an OnFailure= unit";
  }
  escalation.targets.insert(units.begin(), units.end());
  return !units.empty();
}

Escalation trace_escalation(const Policy& policy) {
  Escalation escalation;
  for (const std::string& name : alerts::names_for(policy, AlertEvent::escalated)) {
    const std::string program = policy.words(alerts::command_key, name).at(0);
    if (!find_program(program).empty()) {
      escalation.targets.insert("the alert " + name);
    } else {
      escalation.broken[cat(program, " of [Alert ", name, "] cannot be run")] =
          "install it, or correct Command=";
    }
  }
  const bool alerted = !escalation.targets.empty();
  Systemd systemd(Deadline(3s));
  for (const Reason& reason : all_reasons()) {
    const Rule rule = policy.rule(reason);
    bool heard = alerted;
    for (const Step& step : rule.escalate) heard |= !rule.observe && trace_step(step, systemd, escalation);
    if (!heard && reason.severity == Severity::critical && policy.check(reason.check).enabled)
      escalation.unheard.emplace_back(reason.name);
  }
  return escalation;
}

void add_escalation_gaps(const Escalation& escalation, std::vector<Gap>& gaps) {
  for (const auto& [cause, remedy] : escalation.broken)
    gaps.push_back({"escalation-unheard", "an escalation would not be delivered: " + cause, remedy});
  if (escalation.unheard.empty()) return;
  gaps.push_back(
      {"escalation-unheard",
       cat("an escalation", escalation.targets.empty() ? "" : " of " + join(escalation.unheard, ", "),
           " reaches nobody: it shows only in the journal, the metrics and Kubernetes events"),
       "add an [Alert NAME] section, and try it with `runtime-watchdog alert-test`"});
}

void add_repair_gaps(const Policy& policy, std::vector<Gap>& gaps) {
  if (policy.observing())
    return gaps.push_back(
        {"repair-off", "Mode=observe, so nothing is repaired", "set Mode=repair in [Watchdog]"});
  for (const Reason& reason : all_reasons()) {
    const Rule rule = policy.rule(reason);
    const std::string section = cat("[Rule ", reason.name, "]");
    const auto repairs = [](const Step& step) { return info(step.action).needs_target; };
    if (rule.observe) {
      gaps.push_back({"repair-off", cat(section, " has Mode=observe"), cat("set Mode=repair in ", section)});
    } else if (std::ranges::none_of(rule.actions, repairs) &&
               std::ranges::any_of(Policy{}.rule(reason).actions, repairs)) {
      gaps.push_back(
          {"repair-off", cat("Actions= in ", section, " has no repair"),
           cat("remove Actions= from ", section, ", for the default of ", reason.default_actions)});
    }
  }
}

}  // namespace

std::optional<Gap> find_service_gap(const Policy& policy, const Result<Json>& status) {
  if (status.failed_with(ErrorKind::not_found)) {
    return Gap{"service-off", "the service is not running, so nothing is watched or repaired",
               "run `systemctl start runtime-watchdog`"};
  }
  if (!status) return Gap{"service-off", status.error().message, "read `journalctl -u runtime-watchdog`"};
  if ((*status)["policy_digest"].text() == policy_digest(policy)) return std::nullopt;
  return Gap{"other-policy",
             cat("the service runs another policy than this one, in ", (*status)["mode"].text(), " mode"),
             "run `runtime-watchdog reload`, once this one is installed"};
}

void examine_policy(const Policy& policy, Examination& found) {
  const NodeView& node = found.diagnosed.node;
  std::vector<Gap>& gaps = found.gaps;
  for (const CheckInfo& check : all_checks()) {
    if (policy.check(check).enabled) continue;
    gaps.push_back({"check-off", cat("the ", check.name, " check is turned off in the policy"),
                    cat("set Enabled=yes in [Check ", check.name, "]")});
  }
  for (const std::string& name : policy.instances("Runtime")) {
    if (policy.flag(keys::runtime_enabled, name)) continue;
    gaps.push_back({"check-off",
                    cat(name, " is turned off in the policy, so it is neither probed nor repaired"),
                    cat("set Enabled=yes in [Runtime ", name, "]")});
  }
  if (node.kubelet && !node.api.target && policy.check(checks::pods).enabled) {
    const bool off = pods::access_of(policy) == pods::Access::off;
    gaps.push_back({"check-off",
                    cat(off ? "Access=off" : "no kubeconfig is known",
                        ", so the checks that need the API server are off"),
                    off ? "remove Access= from [Kubernetes]" : "set Kubeconfig= in [Kubernetes]"});
  }
  add_repair_gaps(policy, gaps);
  const Escalation escalation = trace_escalation(policy);
  add_escalation_gaps(escalation, gaps);
  found.escalates_to.assign(escalation.targets.begin(), escalation.targets.end());
}

}  // namespace watchdog
