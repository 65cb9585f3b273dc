#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"

namespace watchdog {

namespace exit_code {
inline constexpr int ok = 0;
inline constexpr int problem = 1;
inline constexpr int cannot_tell = 2;
inline constexpr int usage = 64;
inline constexpr int no_permission = 77;
inline constexpr int bad_policy = 78;
}  // namespace exit_code

struct Option {
  std::string name;   // "output", or "output,o" with a short form.
  std::string value;  // Its placeholder in the help, such as "FILE"; empty for a switch.
  std::string help;
};

struct Arguments {
  std::map<std::string, std::string> options;  // By long name. --policy and --json are open to every command.
  std::vector<std::string> operands;
  std::vector<std::string> after_dashes;

  bool has(const std::string& option) const { return options.contains(option); }
  std::string value(const std::string& option) const { return has(option) ? options.at(option) : ""; }
};

struct Command {
  std::string name;
  std::string synopsis;  // What follows the name.
  std::string summary;
  std::vector<Option> options;
  std::size_t max_operands = 0;
  int (*run)(const Arguments&) = nullptr;
};

using Commands = std::vector<Command>;

void add_check_command(Commands& commands);
void add_explain_command(Commands& commands);
void add_doctor_command(Commands& commands);
void add_drill_command(Commands& commands);
void add_run_commands(Commands& commands);
void add_status_commands(Commands& commands);
void add_pause_commands(Commands& commands);
void add_alert_test_command(Commands& commands);
void add_policy_command(Commands& commands);
void add_repair_command(Commands& commands);
void add_reserve_command(Commands& commands);
void add_bundle_command(Commands& commands);
void add_pods_commands(Commands& commands);

void print(std::string_view text);
void print_json(const Json& value);
// Prints "runtime-watchdog: MESSAGE" on standard error, and returns `code`.
int fail(int code, std::string_view message);
// The same, except that a missing permission has its own exit code and advice.
int fail_with(const Error& error, int code);
// By the verdict of `check` or `status`.
int exit_code_for(const Json& report);
// Whether standard output is a terminal that wants colour.
bool use_colour();

}  // namespace watchdog
