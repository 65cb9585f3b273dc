#include <unistd.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/queries.h"
#include "daemon/service.h"

namespace watchdog {
namespace {

int run(const Arguments& arguments) {
  const ServiceOptions options{{.file = arguments.value("policy"), .refuse_writable = geteuid() == 0},
                               arguments.has("dry-run")};
  const Result<LoadedPolicy> policy = load_policy(options.source);
  if (!policy) return fail(exit_code::bad_policy, policy.error().message);
  const Result<int> code = run_service(options, *policy);
  return code ? *code : fail_with(code.error(), exit_code::problem);
}

int reload(const Arguments& arguments) {
  if (arguments.has("policy"))
    return fail(exit_code::usage, "the service reloads the policy that it was started with");
  const Result<Json> reply = ask_service(Json::object().set("command", "reload"), 15s);
  if (!reply) return fail_with(reply.error(), exit_code::problem);
  const std::string& error = (*reply)["policy_error"].text();
  if (arguments.has("json")) print_json(Json(*reply).set("reloaded", error.empty()));
  return error.empty() ? exit_code::ok
                       : fail(exit_code::bad_policy, cat(error, "\nthe last good policy stays in force"));
}

}  // namespace

void add_run_commands(Commands& commands) {
  const Option dry_run{"dry-run", "", "report what would be done and do nothing, like Mode=observe"};
  commands.push_back({"run", "[--dry-run]", "Watch and repair, as the service does.", {dry_run}, 0, run});
  commands.push_back(
      {"reload", "", "Have the service apply its policy again, and wait until it has.", {}, 0, reload});
}

}  // namespace watchdog
