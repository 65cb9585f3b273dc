#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "checks/list/reasons.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "daemon/worker_protocol.h"
#include "host/deadline.h"
#include "policy/suggest.h"
#include "remediation/alerts.h"

namespace watchdog {
namespace {

// No real incident has the id 0.
Job test_job(const Policy& policy, const NodeView& node, const std::string& name) {
  const WallTime now = wall_time_now();
  Incident incident{.id = "0",
                    .diagnosis = {.reason = reasons::RuntimeUnresponsive,
                                  .message = "this is a test from `runtime-watchdog alert-test`",
                                  .remedy = "nothing is wrong, and nothing needs doing"},
                    .first_failure = now,
                    .opened = now};
  AlertEvent event = AlertEvent::opened;
  if (alerts::wants(policy, name, AlertEvent::escalated)) {
    event = AlertEvent::escalated;
    incident.outcome = Outcome::escalated;
    incident.escalated = now;
    incident.escalation_cause = "this is a test";
  }
  alerts::SendRequest request = alerts::make_request(policy, node, name, event, incident);
  request.test = true;
  return make_job(request, name, policy.duration(alerts::timeout_key, name));
}

int run_alert_test(const Arguments& arguments) {
  if (geteuid() != 0)
    return fail(exit_code::no_permission, "an alert's command runs with root's permission; run this as root");
  const std::string file = arguments.value("policy");
  const Result<LoadedPolicy> loaded =
      run_job(LoadPolicyRequest{{.file = file, .refuse_writable = file.empty()}}, 10s);
  if (!loaded) return fail_with(loaded.error(), exit_code::bad_policy);
  const Policy& policy = loaded->policy;

  std::vector<std::string> names = policy.instances(alerts::command_key.section);
  if (names.empty()) {
    if (arguments.has("json")) print_json(Json::object().set("alerts", Json::array()));
    return fail(exit_code::problem, "the policy has no [Alert NAME] section; see runtime-watchdog.conf(5)");
  }
  if (!arguments.operands.empty()) {
    const std::string wanted = lower_case(arguments.operands[0]);
    if (std::ranges::count(names, wanted) == 0) {
      return fail(exit_code::usage, cat("the policy has no [Alert ", excerpt(wanted), "]; ",
                                        suggest(wanted, {names.begin(), names.end()})));
    }
    names = {wanted};
  }

  const NodeView node = diagnose_once(policy, {checks::list}).node;
  std::vector<Job> jobs;
  jobs.reserve(names.size());
  for (const std::string& name : names) jobs.push_back(test_job(policy, node, name));
  const std::vector<Result<std::string>> replies = run_jobs(jobs);

  Json results = Json::array();
  std::string text;
  bool all_delivered = true;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const bool delivered = static_cast<bool>(replies[index]);
    const std::string error = delivered ? "" : replies[index].error().message;
    all_delivered = all_delivered && delivered;
    results.push(Json::object()
                     .set("name", names[index])
                     .set("delivered", delivered)
                     .set_unless_empty("error", error));
    text += cat(names[index], delivered ? ": delivered" : ": failed: ", printable(error), "\n");
  }
  arguments.has("json") ? print_json(Json::object().set("alerts", results)) : print(text);
  return all_delivered ? exit_code::ok : exit_code::problem;
}

}  // namespace

void add_alert_test_command(Commands& commands) {
  commands.push_back({.name = "alert-test",
                      .synopsis = "[NAME]",
                      .summary = "Send a marked test through each alert, and show the result.",
                      .max_operands = 1,
                      .run = run_alert_test});
}

}  // namespace watchdog
