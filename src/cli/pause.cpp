#include <unistd.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "daemon/control_socket.h"
#include "host/deadline.h"
#include "policy/time_span.h"
#include "remediation/state_keeper.h"

namespace watchdog {
namespace {

constexpr Duration default_pause = 1h;
constexpr std::size_t max_reason_size = 200;
// A service that has just started may first wait for a slow disk.
constexpr Duration pause_timeout = 35s;

// With no service to ask, the pause goes into its state, and holds from its start.
Result<Json> pause_in_saved_state(Duration length, const std::string& reason) {
  const Result<LoadReply> main = run_job(LoadState{}, 10s);
  const Result<LoadReply> spare = run_job(LoadSpareState{}, 3s);
  const Time now = boot_time_now();
  Snapshot snapshot{.state = newest_state(main, spare, now, wall_time_now())};
  if (snapshot.state.paused_until <= now || !reason.empty()) snapshot.state.pause_reason = reason;
  snapshot.state.paused_until = now + length;
  snapshot.state.pause_user = operator_name();
  snapshot.taken = now;
  const Result<Done> saved = main ? run_job(SaveState{snapshot}, 10s) : main.error();
  if (saved) return Json::object();
  if (!run_job(SaveSpareState{snapshot}, 3s)) return saved.error();
  return Json::object().set("state_error", saved.error().message);
}

Result<Json> save_pause(const char* command, Duration length, const std::string& reason) {
  Json request = Json::object().set("command", command).set("microseconds", length.count());
  request.set("user", operator_name()).set("reason", reason);
  Result<Json> reply = ask_service(request, pause_timeout);
  for (int attempt = 0; attempt < 3 && reply.failed_with(ErrorKind::not_found); ++attempt) {
    // No lock is held, so that a start is never blocked. A service that has started meanwhile may have read
    // the state too early, and is told as well.
    Result<Json> saved = pause_in_saved_state(length, reason);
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
  const std::string reason(trim(arguments.value("reason")));
  if (reason.size() > max_reason_size)
    return fail(exit_code::usage, cat("--reason may be at most ", max_reason_size, " bytes long"));
  const Result<Json> reply = save_pause(command, length.value_or(0s), reason);
  if (!reply) return fail_with(reply.error(), exit_code::problem);

  const std::string& state_error = (*reply)["state_error"].text();
  const std::string& other = (*reply)["still_paused_by"].text();
  if (arguments.has("json")) {
    Json json = Json::object().set("paused", length || !other.empty());
    if (length) json.set("paused_seconds", *length / 1s).set("pause_user", operator_name());
    json.set_unless_empty("pause_reason", reason);
    if (length && !(*reply)["under_way"].items().empty()) json.set("too_late_for", (*reply)["under_way"]);
    print_json(json.set_unless_empty("state_error", state_error));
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

}  // namespace

void add_pause_commands(Commands& commands) {
  commands.push_back({"pause",
                      "[DURATION] [--reason TEXT]",
                      "Hold all repairs for maintenance, for 1 hour by default.",
                      {{"reason", "TEXT", "why; `status` and the journal show it, with your name"}},
                      4,
                      pause});
  commands.push_back({"resume", "", "End a pause.", {}, 0, resume});
}

}  // namespace watchdog
