#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "base/text.h"
#include "cli/command.h"
#include "clients/systemd.h"
#include "engine/keys.h"
#include "policy/command_line.h"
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

// An image that is being built has no systemd to ask. SYSTEMD_OFFLINE marks a chroot that has its builder's.
void warn_of_missing_units(LoadedPolicy& loaded) {
  const char* const offline = std::getenv("SYSTEMD_OFFLINE");  // NOLINT(concurrency-mt-unsafe): one thread.
  if (sd_booted() <= 0 || (offline != nullptr && std::string_view(offline) == "1")) return;
  std::optional<Systemd> systemd;
  for (const Reason& reason : all_reasons()) {
    for (const Key& key : {keys::of(reason).actions, keys::of(reason).escalate}) {
      const Setting steps = loaded.policy.get(key);
      for (const std::string& word : steps.words) {
        const std::optional<Step> step = parse_step(word);
        if (!step || step->action != Action::start) continue;
        if (!systemd) systemd.emplace(Deadline(5s));
        const std::string state = systemd->text(step->unit, "Unit", "LoadState");
        if (systemd->failure() || state == "loaded") continue;
        loaded.warnings.push_back(cat(steps.origin, ": ", word, " would fail, since ", step->unit,
                                      state == "not-found"
                                          ? " does not exist; install it, or correct the name"
                                      : state == "masked" ? " is masked; unmask it"
                                                          : " does not load; `systemctl status` says why"));
      }
    }
  }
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

  Result<LoadedPolicy> loaded = verb == "check" ? load_for_check(file) : load_policy({.file = file});
  if (!loaded) return refuse(loaded.error(), json);
  if (verb == "check") warn_of_missing_units(*loaded);
  if (geteuid() != 0) loaded->policy = without_arguments(loaded->policy);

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
