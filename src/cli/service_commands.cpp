#include <unistd.h>

#include "base/text.h"
#include "cli/own_commands.h"
#include "cli/queries.h"
#include "cli/service_client.h"
#include "core/response/state_keeper.h"
#include "host/deadline.h"
#include "policy/time_span.h"
#include "report/text_view.h"
#include "supervisor/control_socket.h"
#include "supervisor/service.h"

namespace watchdog {
namespace {

constexpr Duration default_pause = 1h;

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
    Json unknown =
        Json::object().set("verdict", "unknown").set("checks", Json::array()).set("findings", Json::array());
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
Result<Json> pause_in_saved_state(std::optional<Duration> length) {
  const Result<Fd> lock = take_instance_lock();
  if (!lock) return lock.error();
  const Result<LoadReply> main = run_job(LoadState{}, 3s);
  const Result<LoadReply> spare = run_job(LoadSpareState{}, 3s);
  if (!main) return main.error();
  Snapshot snapshot{.state = newest_state(main, spare, boot_time_now()), .taken = boot_time_now()};
  snapshot.state.paused_until = length ? std::optional(snapshot.taken + *length) : std::nullopt;
  if (const Result<Done> saved = run_job(SaveState{snapshot}, 10s); !saved) return saved.error();
  return Json::object();
}

int set_pause(const Arguments& arguments, std::optional<Duration> length) {
  const char* command = length ? "pause" : "resume";
  if (geteuid() != 0)
    return fail(exit_code::no_permission,
                cat("no permission: only root may ", command, " repairs; try sudo"));
  Result<Json> reply =
      ask_service(Json::object().set("command", command).set("microseconds", length.value_or(0s).count()));
  if (reply.failed_with(ErrorKind::not_found)) reply = pause_in_saved_state(length);
  if (!reply) return fail_with(reply.error(), exit_code::problem);

  const std::string& other = (*reply)["still_paused_by"].text();
  if (arguments.has("json")) {
    Json json = Json::object().set("paused", length || !other.empty());
    if (length) json.set("paused_seconds", *length / 1s);
    print(json.dump(2) + "\n");
  } else if (length) {
    print(cat("Repairs are paused for ", *length,
              ". Checks go on. `runtime-watchdog resume` ends the pause.\n"));
  } else {
    print(other.empty() ? "Repairs are not paused now.\n"
                        : cat("Repairs are still paused, by ", printable(other), ".\n"));
  }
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
}

}  // namespace watchdog
