#include <unistd.h>

#include "base/text.h"
#include "cli/command.h"
#include "policy/load.h"
#include "policy/show.h"
#include "policy/suggest.h"

namespace watchdog {
namespace {

int refuse(const Error& error, bool json) {
  const std::vector<std::string_view> lines = split(error.message, "\n");
  if (json) print(Json::object().set("valid", false).set("errors", Json::array_of(lines)).dump(2) + "\n");
  if (error.kind == ErrorKind::denied)
    return fail(exit_code::no_permission, error.message + "; run this as root");
  return fail(exit_code::bad_policy, error.message);
}

// The installed policy is judged as the service would. A draft in a home folder is fine, and gets a warning.
Result<LoadedPolicy> load_for_check(const std::string& file) {
  Result<LoadedPolicy> strict = load_policy({.file = file, .refuse_writable = true});
  if (strict || file.empty()) return strict;
  Result<LoadedPolicy> draft = load_policy({.file = file});
  if (draft && geteuid() == 0)
    draft->warnings.push_back(cat("the service would refuse ", strict.error().message));
  return draft;
}

std::string summary(const LoadedPolicy& loaded) {
  if (loaded.files.empty()) return "There is no policy file, so the defaults apply.\n";
  std::string text = cat("The policy is valid, with Mode=", loaded.policy.observing() ? "observe" : "repair",
                         ". It was read from:\n");
  for (const std::string& file : loaded.files) text += cat("  ", printable(file), "\n");
  return text;
}

int run_policy(const Arguments& arguments) {
  const std::string verb = arguments.operands.empty() ? "" : arguments.operands[0];
  if (verb != "check" && verb != "show") {
    return fail(exit_code::usage, cat("policy needs a verb; ", suggest(verb, {"check", "show"})));
  }
  if (arguments.operands.size() > 1 && arguments.has("policy")) {
    return fail(exit_code::usage, "name the file once: either after the verb, or with --policy");
  }
  const std::string file = arguments.operands.size() > 1 ? arguments.operands[1] : arguments.value("policy");
  const bool json = arguments.has("json");

  const Result<LoadedPolicy> loaded = verb == "check" ? load_for_check(file) : load_policy({.file = file});
  if (!loaded) return refuse(loaded.error(), json);

  const Shown shown = arguments.has("changed") ? Shown::changes : Shown::everything;
  if (json) {
    Json result = Json::object();
    result.set("valid", true)
        .set("files", Json::array_of(loaded->files))
        .set("warnings", Json::array_of(loaded->warnings));
    if (verb == "show") result.set("sections", show_policy_json(loaded->policy, shown));
    print(result.dump(2) + "\n");
    return exit_code::ok;
  }
  for (const std::string& warning : loaded->warnings) fail(exit_code::ok, "warning: " + warning);
  print(verb == "show" ? show_policy(loaded->policy, shown) : summary(*loaded));
  return exit_code::ok;
}

}  // namespace

void add_policy_command(Commands& commands) {
  commands.push_back({.name = "policy",
                      .synopsis = "check|show [FILE] [--changed]",
                      .summary = "Validate the policy, or print it with the origin of each value.",
                      .options = {{"changed", "", "with show, leave out the keys that no file sets"}},
                      .max_operands = 2,
                      .run = run_policy});
}

}  // namespace watchdog
