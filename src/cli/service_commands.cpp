#include <unistd.h>

#include "base/text.h"
#include "cli/own_commands.h"
#include "cli/queries.h"
#include "cli/service_client.h"
#include "daemon/control_socket.h"
#include "daemon/service.h"
#include "host/deadline.h"
#include "outputs/text_view.h"
#include "policy/time_span.h"
#include "remediation/state_keeper.h"

namespace watchdog {
namespace {

constexpr Duration default_pause = 1h;
// A service that has just started may first wait for a slow disk.
constexpr Duration pause_timeout = 35s;

int fail_with(const Error& error, int otherwise) {
  if (error.kind == ErrorKind::denied)
    return fail(exit_code::no_permission, cat(error.message, "; this needs root's permission, try sudo"));
  return fail(otherwise, error.message);
}

int run(const Arguments& arguments) {
  const ServiceOptions options{{.file = arguments.value("policy"), .refuse_writable = geteuid() == 0},
                               arguments.has("dry-run")};
  const Result<LoadedPolicy> policy = load_policy(options.source);
  if (!policy) return fail(exit_code::bad_policy, policy.error().message);
  const Result<int> code = run_service(options, *policy);
  return code ? *code : fail_with(code.error(), exit_code::problem);
}

int status(const Arguments& arguments) {
  const Result<Json> view = query_status();
  if (!view) {
    Json unknown = Json::object()
                       .set("verdict", "unknown")
                       .set("checks", Json::array())
                       .set("findings", Json::array())
                       .set("gaps", Json::array());
    if (arguments.has("json")) print(unknown.set("error", view.error().message).dump(2) + "\n");
    return fail(exit_code::cannot_tell, view.error().message);
  }
  print(arguments.has("json") ? view->dump(2) + "\n" : status_text(*view, use_colour()));
  return exit_code_for(*view);
}

int incidents(const Arguments& arguments) {
  const Result<Json> all = query_incidents();
  if (!all) return fail_with(all.error(), exit_code::cannot_tell);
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
  return fail(exit_code::problem, cat("there is no incident \"", arguments.operands[0],
                                      "\"; `runtime-watchdog incidents` lists them"));
}

// With no service to ask, the pause goes into its state, and holds from its start.
Result<Json> pause_in_saved_state(Duration length) {
  const Result<LoadReply> main = run_job(LoadState{}, 10s);
  const Result<LoadReply> spare = run_job(LoadSpareState{}, 3s);
  const Time now = boot_time_now();
  Snapshot snapshot{.state = newest_state(main, spare, now, wall_time_now())};
  snapshot.state.paused_until = now + length;
  snapshot.taken = now;
  const Result<Done> saved = main ? run_job(SaveState{snapshot}, 10s) : main.error();
  if (saved) return Json::object();
  if (!run_job(SaveSpareState{snapshot}, 3s)) return saved.error();
  return Json::object().set("state_error", saved.error().message);
}

Result<Json> save_pause(const char* command, Duration length) {
  const Json request = Json::object().set("command", command).set("microseconds", length.count());
  Result<Json> reply = ask_service(request, pause_timeout);
  for (int attempt = 0; attempt < 3 && reply.failed_with(ErrorKind::not_found); ++attempt) {
    // No lock is held, so that a start is never blocked. A service that has started meanwhile may have read
    // the state too early, and is told as well.
    Result<Json> saved = pause_in_saved_state(length);
    if (!service_is_running()) return saved;
    reply = ask_service(request, pause_timeout);
  }
  return reply;
}

int set_pause(const Arguments& arguments, std::optional<Duration> length) {
  const char* command = length ? "pause" : "resume";
  if (geteuid() != 0)
    return fail(exit_code::no_permission,
                cat("no permission: only root may ", command, " repairs; try sudo"));
  const Result<Json> reply = save_pause(command, length.value_or(0s));
  if (!reply) return fail_with(reply.error(), exit_code::problem);

  const std::string& state_error = (*reply)["state_error"].text();
  const std::string& other = (*reply)["still_paused_by"].text();
  if (arguments.has("json")) {
    Json json = Json::object().set("paused", length || !other.empty());
    if (length) json.set("paused_seconds", *length / 1s);
    if (length && !(*reply)["under_way"].items().empty()) json.set("too_late_for", (*reply)["under_way"]);
    print(json.set_unless_empty("state_error", state_error).dump(2) + "\n");
    return exit_code::ok;
  }
  if (length) {
    print(cat("Repairs are paused for ", *length,
              ". Checks go on. `runtime-watchdog resume` ends the pause.\n"));
    for (const Json& action : (*reply)["under_way"].items()) {
      const Json& target = action[action["unit"].is_null() ? "subject" : "unit"];
      print(cat("It is too late for one repair, which is under way and will be finished: ",
                printable(cat(action["action"].text(), " of ", target.text())), " (incident ",
                printable(action["incident"].text()), ").\n"));
    }
  } else {
    print(other.empty() ? "Repairs are not paused now.\n"
                        : cat("Repairs are still paused, by ", printable(other), ".\n"));
  }
  if (!state_error.empty())
    print(cat("This is saved only in /run so far, where a reboot loses it: ", printable(state_error), ".\n"));
  return exit_code::ok;
}

int pause(const Arguments& arguments) {
  if (arguments.operands.empty()) return set_pause(arguments, default_pause);
  const std::string text = join(arguments.operands, " ");
  const auto length = parse_time_span(text);
  if (!length || *length <= 0s)
    return fail(exit_code::usage, cat("\"", text, "\" is no length of time; write it like 30min or 2h"));
  return set_pause(arguments, *length);
}

int resume(const Arguments& arguments) {
  return set_pause(arguments, std::nullopt);
}

int reload(const Arguments& arguments) {
  if (arguments.has("policy"))
    return fail(exit_code::usage, "the service reloads the policy that it was started with");
  const Result<Json> reply = ask_service(Json::object().set("command", "reload"), 15s);
  if (!reply) return fail_with(reply.error(), exit_code::problem);
  const std::string& error = (*reply)["policy_error"].text();
  if (arguments.has("json")) print(Json(*reply).set("reloaded", error.empty()).dump(2) + "\n");
  return error.empty() ? exit_code::ok
                       : fail(exit_code::bad_policy, cat(error, "\nthe last good policy stays in force"));
}

}  // namespace

void add_service_commands(Commands& commands) {
  commands.push_back({"run",
                      "[--dry-run]",
                      "Watch and repair, as the service does.",
                      {{"dry-run", "", "report what would be done and do nothing, like Mode=observe"}},
                      0,
                      run});
  commands.push_back(
      {"status", "", "Show the service's view now: checks, findings, budgets and holds.", {}, 0, status});
  commands.push_back(
      {"incidents", "[ID]", "List what has happened, or tell one incident as a timeline.", {}, 1, incidents});
  commands.push_back(
      {"pause", "[DURATION]", "Hold all repairs for maintenance, for 1 hour by default.", {}, 4, pause});
  commands.push_back({"resume", "", "End a pause.", {}, 0, resume});
  commands.push_back(
      {"reload", "", "Have the service apply its policy again, and wait until it has.", {}, 0, reload});
}

}  // namespace watchdog
