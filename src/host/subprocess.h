#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "host/deadline.h"

namespace watchdog {

struct Program {
  std::vector<std::string> command;
  std::vector<std::string> environment{};  // Each is "NAME=value". PATH has a default.
  std::string input{};
  // With one, it runs as a transient unit, outside our sandbox. That needs root and the system bus.
  std::string unit_description{};
  std::vector<std::string> secrets{};  // Words of its errors that hold one of these are withheld.
};

struct ProgramResult {
  Result<std::string> output;  // An error unless it exited with 0.
  std::string errors;          // The end of its standard error on one line, without what may be a secret.
};

// No shell is involved. At the deadline, the program and its children are killed.
ProgramResult run_program(const Program& program, Deadline deadline);

// Makes ProgramResult::errors. Any user may read our status, so what may be a secret is withheld.
std::string quote_errors(std::string text, const Program& program);

// The path of an executable, by the environment's PATH or else the usual one. Empty if there is none.
std::string find_program(const std::string& name, const std::vector<std::string>& environment = {});

inline std::string_view variable_name(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

}  // namespace watchdog
