#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <thread>

#include "base/text.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "host/deadline.h"
#include "outputs/text_view.h"
#include "remediation/gate.h"

namespace watchdog {
namespace {

constexpr Duration poll_period = 500ms;
// A service that has just started needs a streak of failures before it knows the fault again.
constexpr Duration ready_timeout = 90s;
// Longer than the defaults of StartAllowanceSec and OutcomeSec together.
constexpr Duration outcome_timeout = 20min;

void tell(const std::string& text) {
  (void)std::fflush(stdout);
  (void)std::fputs(text.c_str(), stderr);
}

Result<Json> ask_when_ready(const Json& request) {
  const Deadline deadline(ready_timeout);
  for (bool told = false;; std::this_thread::sleep_for(poll_period)) {
    Result<Json> reply = ask_service(request);
    if (!reply || (*reply)["not_yet"].is_null()) return reply;
    const std::string& why = (*reply)["not_yet"].text();
    if (deadline.passed()) return Error{ErrorKind::timeout, cat("nothing is allowed, because ", why)};
    if (!std::exchange(told, true)) tell(cat("Waiting, because ", printable(why), ".\n"));
  }
}

std::string plan_text(const Json& plan) {
  Table table{
      {"incident", cat(plan["incident"].text(), ": ", plan["reason"].text(), ", ", plan["message"].text())},
      {"repair", plan["action"].text()},
      {"held", plan["held"].text()},
      {"harm", plan["harm"].text()}};
  for (const Json& name : plan["containers"].items()) table.push_back({"may stop", name.text()});
  return table_text(table, false);
}

bool is_confirmed() {
  tell("Allow this repair, once? [y/N] ");
  std::array<char, 16> line{};
  if (std::fgets(line.data(), static_cast<int>(line.size()), stdin) == nullptr) return false;
  const std::string answer = lower_case(trim(line.data()));
  return answer == "y" || answer == "yes";
}

// The allowed repair was not made, or the service has since gone back to holding one.
bool has_not_helped(const Json& incident) {
  const std::vector<Json>& actions = incident["actions"].items();
  for (auto action = actions.rbegin(); action != actions.rend(); ++action) {
    if ((*action)["escalation"].boolean()) continue;
    const std::string& result = (*action)["result"].text();
    return result == "held" || result == "observed";
  }
  return false;
}

// The incident as it was last seen. `problem` says why it has not recovered.
Json wait_for_outcome(const std::string& id, std::string& problem) {
  const Deadline lapse(approval_lasts + 5s);
  Json incident;
  for (const Deadline deadline(outcome_timeout); !deadline.passed();
       std::this_thread::sleep_for(poll_period)) {
    const Json all = query_incidents().value_or({});
    const auto found = std::ranges::find(all.items(), id, [](const Json& it) { return it["id"].text(); });
    if (found == all.items().end()) continue;
    incident = *found;
    const std::string& state = incident["approval"]["state"].text();
    if (incident["outcome"].text() == "recovered") return incident;
    if (!incident["ended"].is_null()) {
      problem = "the incident has ended, but not as recovered";
    } else if (state == "used" && has_not_helped(incident)) {
      problem = "the fault is still there, and the service holds any further repair";
    } else if (state == "unused" && lapse.passed()) {
      problem = cat("the repair could not start within ", approval_lasts, ", and is no longer allowed");
    }
    if (!problem.empty()) return incident;
  }
  problem = cat("there is no outcome after ", outcome_timeout, "; see `runtime-watchdog incidents ", id, "`");
  return incident;
}

int repair(const Arguments& arguments) {
  if (arguments.operands.empty())
    return fail(exit_code::usage,
                "name the incident by its number; `runtime-watchdog status` shows what is held");
  const std::string id = shorten(arguments.operands[0], 64);
  const bool as_json = arguments.has("json");
  Json output = Json::object().set("incident", id).set("allowed", false);
  const auto give_up = [&](const Error& error) {
    if (as_json) print_json(output.set("error", error.message));
    const bool unreachable = error.kind == ErrorKind::not_found || error.kind == ErrorKind::timeout;
    return fail_with(error, unreachable ? exit_code::cannot_tell : exit_code::problem);
  };

  Json request = Json::object().set("command", "repair").set("incident", id);
  const Result<Json> shown = ask_when_ready(request);
  if (!shown) return give_up(shown.error());
  output = (*shown)["repair"];
  output.set("allowed", false);
  as_json ? tell(plan_text(output)) : print(plan_text(output));
  (void)std::fflush(stdout);
  if (!arguments.has("yes")) {
    if (isatty(STDIN_FILENO) != 1)
      return give_up(invalid("nothing was done; add --yes to allow this repair"));
    if (!is_confirmed()) return give_up(invalid("nothing was done"));
  }

  const Result<Json> allowed =
      ask_when_ready(request.set("token", (*shown)["token"]).set("user", operator_name()));
  if (!allowed) return give_up(allowed.error());
  tell("Allowed, once. Waiting for the outcome; the service goes on if you stop waiting.\n");
  std::string problem;
  const Json incident = wait_for_outcome(id, problem);
  output.set("allowed", true).set("outcome", incident["outcome"]).set("result", incident);
  if (!as_json && !incident.is_null()) print("\n" + timeline_text(incident, use_colour()));
  if (!as_json && incident["approval"]["state"].text() != "unused" && !output["containers"].items().empty()) {
    print(cat("\nThe outcome is about the fault, not about the ",
              count_of(output["containers"].items().size(), "container"),
              " under \"may stop\" above. Start again any that has stopped and has no restart policy.\n"));
  }
  if (!problem.empty()) return give_up(invalid(problem));
  if (as_json) print_json(output);
  return exit_code::ok;
}

}  // namespace

void add_repair_command(Commands& commands) {
  commands.push_back({"repair",
                      "INCIDENT [--yes]",
                      "Show what a held repair would stop, allow it once, and wait for the outcome.",
                      {{"yes", "", "allow it without asking"}},
                      1,
                      repair});
}

}  // namespace watchdog
