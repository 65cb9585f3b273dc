#pragma once

#include <string>
#include <vector>

#include "engine/check.h"

namespace watchdog::exec {

// The section that `check --exec` adds to the policy.
inline constexpr std::string_view command_line_section = "command-line";

// One [Exec NAME] section.
struct Canary {
  std::string name;
  std::vector<std::string> containers;
  std::vector<std::string> pods;
  std::vector<std::string> namespaces;
  std::vector<std::string> labels;
  std::vector<std::string> command;
  Duration period{};
  Duration timeout{};
  int failure_threshold = 0;
  bool from_command_line = false;
};

// It points into the NodeView, and so is good for one step.
struct Selected {
  const Runtime* runtime = nullptr;
  const Container* container = nullptr;
};

std::vector<Canary> read_canaries(const Context& context);

// The running containers that match, each once. A canary with no selector matches none.
std::vector<Selected> select_containers(const Canary& canary, const NodeView& node);

}  // namespace watchdog::exec
