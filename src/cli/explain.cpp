#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "checks/exec/reasons.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "daemon/runner.h"
#include "explain/explainer.h"
#include "host/deadline.h"
#include "outputs/text_view.h"
#include "policy/load.h"

namespace watchdog {
namespace {

// The explainer concludes after 12 s at the latest. This leaves time to end the workers, within the promised
// 15 s.
constexpr Duration service_timeout = 1s;

Json run_explainer(const Policy& policy, const std::string& query) {
  Modules modules = all_modules();
  const auto& explainer = static_cast<const explanation::Explainer&>(
      *modules.checks.emplace_back(std::make_unique<explanation::Explainer>(query)));
  std::set<CheckInfo> needed(all_checks().begin(), all_checks().end());
  needed.erase(checks::exec);  // It runs commands in containers.
  Runner runner(policy, {.once = true, .only = needed}, std::move(modules));
  for (runner.step(); explainer.result().is_null(); runner.step()) runner.wait(boot_time_now() + alert_tick);
  return explainer.result();
}

bool concerns(const Json& incident, const Json& explanation) {
  const auto is_about_it = [&explanation](const Json& it) {
    return it["pod_uid"].text() == explanation["id"].text() ||
           it["container"].text() == explanation["id"].text();
  };
  // A daemon's incident, or one for many workloads, names none of them.
  const bool shared = incident["pod_uid"].is_null() && incident["container"].is_null() &&
                      incident["reason"].text() == explanation["reason"].text() &&
                      incident["runtime"].text() == explanation["runtime"].text();
  return shared || is_about_it(incident) || std::ranges::any_of(incident["victims"].items(), is_about_it);
}

void add_incidents(Json& explanation) {
  const Result<Json> reply = ask_service(Json::object().set("command", "status"), service_timeout);
  if (!reply && !reply.failed_with(ErrorKind::not_found)) {
    explanation.set("unread",
                    Json(explanation["unread"])
                        .push(Json::object().set("layer", "service").set("error", reply.error().message)));
  }
  const Json status = reply.value_or({});
  Json incidents = Json::array();
  for (const Json& incident : status["incidents"].items()) {
    if (!concerns(incident, explanation)) continue;
    const std::string& id = incident["id"].text();
    Json json =
        Json::object().set("id", id).set("reason", incident["reason"]).set("outcome", incident["outcome"]);
    std::string text = cat(id, ' ', incident["reason"].text(), " is ", incident["outcome"].text());
    for (const Json& hold : status["holds"].items()) {
      if (hold["incident"].text() != id) continue;
      json.set("held", hold["why"]);
      text += cat("; its repair is held: ", hold["why"].text(), "; see `runtime-watchdog repair ", id, '`');
    }
    incidents.push(json.set("description", text));
  }
  explanation.set("incidents", std::move(incidents));
}

Table unread_rows(const Json& result) {
  Table table;
  for (const Json& layer : result["unread"].items())
    table.push_back({"not read", cat(layer["layer"].text(), ": ", layer["error"].text())});
  return table;
}

std::string explanation_text(const Json& json) {
  constexpr std::array<std::pair<const char*, const char*>, 10> layers{{{"sandboxes", "sandbox"},
                                                                        {"containers", "container"},
                                                                        {"shims", "shim"},
                                                                        {"oci_calls", "runc"},
                                                                        {"cni_calls", "cni"},
                                                                        {"processes", "process"},
                                                                        {"locks", "lock"},
                                                                        {"mounts", "mount"},
                                                                        {"findings", "finding"},
                                                                        {"incidents", "incident"}}};
  Table table{{json["kind"].text(), cat(json["name"].text(), " (", json["id"].text(), ')')}};
  if (!json["api"].is_null()) table.push_back({"api", json["api"]["description"].text()});
  for (const auto& [key, label] : layers) {
    const std::vector<Json>& entries = json[key].items();
    for (const Json& entry : entries) table.push_back({label, entry["description"].text()});
    const std::int64_t more = json["process_count"].integer() - std::ssize(entries);
    if (std::string_view(key) == "processes" && more > 0)
      table.push_back({label, cat("and ", more, " more")});
  }
  for (const std::vector<std::string>& row : unread_rows(json)) table.push_back(row);
  table.push_back({});
  table.push_back({json["state"].text(), json["message"].text()});
  for (const char* key : {"cause", "remedy", "caution", "command"}) {
    if (!json[key].is_null()) table.push_back({key, json[key].text()});
  }
  return table_text(table, false);
}

int report_no_match(const Json& result, const std::string& query, bool as_json) {
  Table table;
  for (const Json& match : result["matches"].items())
    table.push_back({match["kind"].text(), match["name"].text(), match["id"].text()});
  print(as_json ? result.dump(2) + "\n" : table_text(table, false) + table_text(unread_rows(result), false));
  const std::string name = cat('"', printable(query), '"');
  if (!table.empty())
    return fail(exit_code::cannot_tell, cat(name, " is ambiguous; give one of the names or ids above"));
  return fail(
      exit_code::cannot_tell,
      cat("there is no pod or container ", name,
          result["unread"].items().empty() ? " on this node" : " in what could be read of this node"));
}

int explain_workload(const Arguments& arguments) {
  if (arguments.operands.empty() || arguments.operands[0].empty())
    return fail(exit_code::usage,
                "name a pod or a container: NAMESPACE/NAME, a name, a uid or the start of an id");
  if (geteuid() != 0) return fail_with({ErrorKind::denied, "cannot read the node"}, exit_code::no_permission);
  const Result<LoadedPolicy> loaded = load_policy({.file = arguments.value("policy")});
  if (!loaded) {
    return fail(exit_code::bad_policy,
                loaded.error().message + "\nto explain with the built-in policy, add --policy /dev/null");
  }
  Json result = run_explainer(loaded->policy, arguments.operands[0]);
  if (!result["matches"].is_null())
    return report_no_match(result, arguments.operands[0], arguments.has("json"));
  add_incidents(result);
  print(arguments.has("json") ? result.dump(2) + "\n" : explanation_text(result));
  return result["state"].text() == "stuck" ? exit_code::problem : exit_code::ok;
}

}  // namespace

void add_explain_command(Commands& commands) {
  commands.push_back({"explain",
                      "POD|CONTAINER",
                      "Show one pod or container, what it waits for, and what would free it.",
                      {},
                      1,
                      explain_workload});
}

}  // namespace watchdog
