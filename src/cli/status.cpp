#include "base/text.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "outputs/json_view.h"
#include "outputs/summary.h"
#include "outputs/text_view.h"

namespace watchdog {
namespace {

int status(const Arguments& arguments) {
  const Result<Json> view = query_status();
  if (!view) {
    if (arguments.has("json"))
      print_json(report_json({}).set("verdict", "unknown").set("error", view.error().message));
    return fail(exit_code::cannot_tell, view.error().message);
  }
  print(arguments.has("json") ? view->dump(2) + "\n" : status_text(*view, use_colour()));
  return exit_code_for(*view);
}

int incidents(const Arguments& arguments) {
  if (arguments.has("summary") && !arguments.operands.empty())
    return fail(exit_code::usage, "--summary counts all incidents, and takes no ID");
  const Result<Json> all = query_incidents();
  if (!all) return fail_with(all.error(), exit_code::cannot_tell);
  if (arguments.has("summary")) {
    const Json summary = summary_json(*all);
    print(arguments.has("json") ? summary.dump(2) + "\n" : summary_text(summary));
    return exit_code::ok;
  }
  if (arguments.operands.empty()) {
    print(arguments.has("json") ? all->dump(2) + "\n" : incidents_text(*all, use_colour()));
    return exit_code::ok;
  }
  for (const Json& incident : all->items()) {
    if (incident["id"].text() != arguments.operands[0]) continue;
    print(arguments.has("json") ? Json::array().push(incident).dump(2) + "\n"
                                : timeline_text(incident, use_colour()));
    return exit_code::ok;
  }
  const std::string error =
      cat("there is no incident \"", arguments.operands[0], "\"; `runtime-watchdog incidents` lists them");
  if (arguments.has("json")) print_json(Json::object().set("error", error));
  return fail(exit_code::problem, error);
}

}  // namespace

void add_status_commands(Commands& commands) {
  commands.push_back(
      {"status", "", "Show the service's view now: checks, findings, budgets and holds.", {}, 0, status});
  commands.push_back(
      {"incidents",
       "[ID | --summary]",
       "List what has happened, or tell one incident as a timeline.",
       {{"summary", "", "count, by reason, what was or would have been repaired, held and paged"}},
       1,
       incidents});
}

}  // namespace watchdog
