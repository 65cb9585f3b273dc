#include <algorithm>
#include <boost/program_options.hpp>
#include <csignal>
#include <cstdio>

#include "actions/restart_unit.h"
#include "base/text.h"
#include "cli/own_commands.h"
#include "outputs/table.h"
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
  for (const auto add : {add_check_command, add_service_commands, add_policy_command, add_reserve_command,
                         add_bundle_command, add_pods_commands}) {
    add(commands);
  }
  return commands;
}

std::string options_help(const std::vector<Option>& options) {
  Table table(false);
  for (const Option& option : options) {
    const std::vector<std::string_view> names = split(option.name, ",");
    table.add({"",
               cat(names.size() > 1 ? cat("-", names[1], ", ") : "    ", "--", names[0], " ", option.value),
               option.help});
  }
  return cat("Options:\n", table.text());
}

std::string general_help(const Commands& commands) {
  Table table(false);
  for (const Command& command : commands) table.add({"", command.name, command.summary});
  return cat(
      "Usage: runtime-watchdog COMMAND [OPTION...]\n\n",
      "Finds what is wedged in Docker or containerd, repairs only that, and proves that it worked.\n\n",
      "Commands:\n", table.text(), "\n", options_help(common_options()),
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
  const auto dashes = std::find(words.begin(), words.end(), "--");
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
  const auto command = std::find_if(commands.begin(), commands.end(),
                                    [&name](const Command& known) { return known.name == name; });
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
}  // namespace watchdog

int main(int argc, char** argv) {
  using namespace watchdog;
  try {
    const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    (void)std::signal(SIGPIPE, SIG_IGN);
    if (!words.empty() && words[0] == restart_command)
      return run_restart_command({words.begin() + 1, words.end()});
    const int code = run_command_line(words);
    if (std::fflush(stdout) != 0 && errno != EPIPE)
      return fail(exit_code::cannot_tell, "cannot write to standard output");
    return code;
  } catch (const std::exception& problem) {
    return fail(exit_code::cannot_tell, problem.what());
  }
}
