#include <unistd.h>

#include "base/text.h"
#include "checks/exec/reasons.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "host/deadline.h"
#include "outputs/json_view.h"
#include "outputs/text_view.h"
#include "policy/load.h"
#include "remediation/prediction.h"
#include "store/state_file.h"

namespace watchdog {
namespace {

std::string check_names() {
  std::vector<std::string> names;
  for (const CheckInfo& check : all_checks()) names.emplace_back(check.name);
  return join(names, ", ");
}

Result<std::set<CheckInfo>> parse_only(const Arguments& arguments) {
  std::set<CheckInfo> only;
  if (!arguments.has("only")) return only;
  const std::string list = arguments.value("only");
  for (const std::string_view name : split(list, ", ")) {
    const std::optional<CheckInfo> check = CheckInfo::named(name);
    if (!check) return invalid(cat("there is no check \"", name, "\"; the checks are ", check_names()));
    only.insert(*check);
  }
  if (only.empty()) return invalid(cat("--only needs some of ", check_names()));
  if (arguments.has("exec")) only.insert(checks::exec);
  return only;
}

std::string usage_problem(const Arguments& arguments) {
  const std::string format = arguments.value("format");
  if (arguments.has("format") && format != "npd" && format != "json" && format != "text")
    return "--format is text, json or npd";
  if (arguments.has("json") && arguments.has("format") && format != "json")
    return cat("--json and --format ", format, " exclude each other");
  if (arguments.has("exec") == arguments.after_dashes.empty())
    return "the form is: --exec CONTAINER -- COMMAND...";
  return arguments.has("exec") && arguments.value("exec").empty() ? "--exec needs a container's name or id"
                                                                  : "";
}

void add_exec_section(Policy& policy, const Arguments& arguments) {
  const std::string container = arguments.value("exec");
  auto& section = policy.sections["Exec command-line"];
  section["Container"] = {.text = container, .words = {container}, .origin = "--exec"};
  section["Command"] = {
      .text = join(arguments.after_dashes, " "), .words = arguments.after_dashes, .origin = "--exec"};
  policy.sections["Check exec"].erase("Enabled");
}

// It differs from the files after an edit with no reload, and under `run --dry-run` or `run --policy`.
Result<Policy> policy_in_force() {
  const Result<Json> reply = ask_service(Json::object().set("command", "policy"), 500ms);
  if (!reply) return reply.error();
  return parse_policy((*reply)["policy"].text(), "the service's policy");
}

Json report_with_predictions(const Diagnosed& diagnosed, const Policy& loaded, bool is_explicit) {
  if (diagnosed.report.findings.empty()) return report_json(diagnosed.report);
  const Policy policy = is_explicit ? loaded : policy_in_force().value_or(loaded);
  const Result<State> saved = run_job(PeekState{}, 1s);
  const Time now = boot_time_now();
  // The service, too, takes state that it cannot read for lost.
  const State state = saved.value_or({.lost_at = now});
  Json report = report_json(diagnosed.report, true, [&](const Finding& finding) {
    return predict(finding, policy, state, diagnosed.node, now);
  });
  if (!saved)
    report.set("state_error", cat("the pause and the budgets are not known: ", saved.error().message));
  return report;
}

int check(const Arguments& arguments) {
  if (const std::string problem = usage_problem(arguments); !problem.empty())
    return fail(exit_code::usage, problem);
  const Result<std::set<CheckInfo>> only = parse_only(arguments);
  if (!only) return fail(exit_code::usage, only.error().message);
  Result<LoadedPolicy> loaded = load_policy({.file = arguments.value("policy")});
  if (!loaded) {
    return fail(exit_code::bad_policy,
                loaded.error().message + "\nto diagnose with the built-in policy, add --policy /dev/null");
  }
  if (arguments.has("exec")) add_exec_section(loaded->policy, arguments);

  const Json report =
      report_with_predictions(diagnose_once(loaded->policy, *only), loaded->policy, arguments.has("policy"));
  const std::string format = arguments.has("json") ? "json" : arguments.value("format");
  print(format == "json"  ? report.dump(2) + "\n"
        : format == "npd" ? npd_line(report)
                          : report_text(report, use_colour()));
  const int code = exit_code_for(report);
  if (code == exit_code::cannot_tell && geteuid() != 0)
    return fail(code, "the checks need root's permission; try sudo");
  return code;
}

}  // namespace

void add_check_command(Commands& commands) {
  commands.push_back({"check",
                      "[--format npd] [--only CHECK,...] [--exec CONTAINER -- COMMAND...]",
                      "Diagnose once, within 15 seconds, and repair nothing.",
                      {{"format", "FORMAT", "text, json, or npd for node-problem-detector"},
                       {"only", "CHECK,...", "some of " + check_names()},
                       {"exec", "CONTAINER", "also run COMMAND in this container, with a deadline"}},
                      0,
                      check});
}

}  // namespace watchdog
