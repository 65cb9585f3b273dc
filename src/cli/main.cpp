#include <unistd.h>

#include <algorithm>
#include <boost/program_options.hpp>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "actions/actions.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/drill.h"
#include "outputs/text_view.h"
#include "version.h"

namespace watchdog {
namespace {

namespace po = boost::program_options;
using Words = std::vector<std::string>;

std::vector<Option> common_options() {
  return {{"policy", "FILE", "use only this policy file"},
          {"json", "", "print JSON"},
          {"help,h", "", "show this help"},
          {"version", "", "show the version"}};
}

Commands all_commands() {
  Commands commands;
  for (const auto add : {
           add_check_command,
           add_explain_command,
           add_doctor_command,
           add_drill_command,
           add_run_commands,
           add_status_commands,
           add_pause_commands,
           add_repair_command,
           add_policy_command,
           add_alert_test_command,
           add_reserve_command,
           add_bundle_command,
           add_pods_commands,
       }) {
    add(commands);
  }
  return commands;
}

std::string options_help(const std::vector<Option>& options) {
  Table table;
  for (const Option& option : options) {
    const std::vector<std::string_view> names = split(option.name, ",");
    table.push_back(
        {"", cat(names.size() > 1 ? cat("-", names[1], ", ") : "    ", "--", names[0], " ", option.value),
         option.help});
  }
  return cat("Options:\n", table_text(table, false));
}

std::string general_help(const Commands& commands) {
  Table table;
  for (const Command& command : commands) table.push_back({"", command.name, command.summary});
  return cat(
      "Usage: runtime-watchdog COMMAND [OPTION...]\n\n",
      "Finds what is wedged in Docker or containerd, repairs only that, and proves that it worked.\n\n",
      "Commands:\n", table_text(table, false), "\n", options_help(common_options()),
      "\ncheck and status exit 0 when healthy, 1 with a critical finding, and 2 when they cannot tell.\n"
      "See `runtime-watchdog COMMAND --help` and runtime-watchdog(8).\n");
}

Result<Arguments> parse(const Words& words, const std::vector<Option>& options) {
  po::options_description description;
  for (const Option& option : options) {
    if (option.value.empty()) {
      description.add_options()(option.name.c_str(), "");
    } else {
      description.add_options()(option.name.c_str(), po::value<std::string>(), "");
    }
  }
  Arguments arguments;
  const auto dashes = std::ranges::find(words, "--");
  if (dashes != words.end()) arguments.after_dashes.assign(dashes + 1, words.end());
  try {
    // An abbreviation that works today would break with the next new flag.
    const int style = po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
    const po::parsed_options parsed =
        po::command_line_parser(Words(words.begin(), dashes)).options(description).style(style).run();
    for (const po::option& option : parsed.options) {
      const std::string value = option.value.empty() ? "" : option.value.front();
      if (option.string_key.empty()) {
        arguments.operands.push_back(value);
      } else if (!arguments.options.emplace(option.string_key, value).second) {
        return Error{ErrorKind::invalid, cat("--", option.string_key, " is given twice")};
      }
    }
  } catch (const po::error& problem) {
    return Error{ErrorKind::invalid, problem.what()};
  }
  return arguments;
}

// The command is the first word that is neither an option nor the value of --policy.
std::optional<std::string> take_command_name(Words& words) {
  for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
    if (word->starts_with('-') || (word != words.begin() && *(word - 1) == "--policy")) continue;
    std::string name = std::move(*word);
    words.erase(word);
    return name;
  }
  return std::nullopt;
}

int run_command_line(Words words) {
  const Commands commands = all_commands();
  const std::optional<std::string> name = take_command_name(words);
  const auto command = std::ranges::find_if(commands, [&name](const Command& it) { return it.name == name; });
  const bool known = command != commands.end();
  const std::string hint = cat("; see `runtime-watchdog ", known ? *name + " " : "", "--help`");
  if (name && !known && name != "help")
    return fail(exit_code::usage, cat("there is no command \"", *name, "\"", hint));

  std::vector<Option> options = common_options();
  if (known) options.insert(options.begin(), command->options.begin(), command->options.end());
  const Result<Arguments> arguments = parse(words, options);
  if (!arguments) return fail(exit_code::usage, arguments.error().message + hint);
  if (arguments->has("version")) {
    print(cat("runtime-watchdog ", WATCHDOG_VERSION, "\n"));
  } else if (arguments->has("help") || name == "help") {
    print(known ? cat("Usage: runtime-watchdog ", trim(cat(command->name, " ", command->synopsis)), "\n\n",
                      command->summary, "\n\n", options_help(options))
                : general_help(commands));
  } else if (!known) {
    return fail(exit_code::usage, cat("name a command, such as check", hint));
  } else if (arguments->operands.size() > command->max_operands) {
    return fail(exit_code::usage,
                cat("unexpected argument \"", arguments->operands[command->max_operands], "\"", hint));
  } else if (!arguments->after_dashes.empty() && command->name != "check") {
    return fail(exit_code::usage, cat("unexpected argument \"", arguments->after_dashes[0], "\"", hint));
  } else {
    return command->run(*arguments);
  }
  return exit_code::ok;
}

}  // namespace

void print(std::string_view text) {
  (void)std::fwrite(text.data(), 1, text.size(), stdout);
}

void print_json(const Json& value) {
  print(value.dump(2) + "\n");
}

int fail(int code, std::string_view message) {
  (void)std::fflush(stdout);
  for (const std::string_view line : split(message, "\n")) {
    (void)std::fputs(cat("runtime-watchdog: ", printable(line), "\n").c_str(), stderr);
  }
  return code;
}

int fail_with(const Error& error, int code) {
  if (error.kind == ErrorKind::denied)
    return fail(exit_code::no_permission, cat(error.message, "; this needs root's permission, try sudo"));
  return fail(code, error.message);
}

int exit_code_for(const Json& report) {
  const std::string& verdict = report["verdict"].text();
  return verdict == "healthy"     ? exit_code::ok
         : verdict == "unhealthy" ? exit_code::problem
                                  : exit_code::cannot_tell;
}

bool use_colour() {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) == 1 && (no_colour == nullptr || *no_colour == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace watchdog

int main(int argc, char** argv) {
  using namespace watchdog;
  try {
    const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    (void)std::signal(SIGPIPE, SIG_IGN);
    if (!words.empty() && words[0] == restart_command)
      return run_restart_command({words.begin() + 1, words.end()});
    if (!words.empty() && words[0] == freeze_command)
      return run_freeze_command({words.begin() + 1, words.end()});
    const int code = run_command_line(words);
    if (std::fflush(stdout) != 0 && errno != EPIPE)
      return fail(exit_code::cannot_tell, "cannot write to standard output");
    return code;
  } catch (const std::exception& problem) {
    return fail(exit_code::cannot_tell, problem.what());
  }
}
