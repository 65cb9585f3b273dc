#pragma once

#include <string>
#include <vector>

#include "engine/modules.h"

namespace watchdog::exec {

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
  bool from_command_line = false;  // `check --exec` has added it.
};

// It points into the NodeView, and so is good for one step.
struct Selected {
  const Runtime* runtime = nullptr;
  const Container* container = nullptr;
};

std::vector<Canary> read_canaries(const Context& context);
std::vector<std::string> label_keys_of(const Policy& policy);

// The running containers that match, each once.
std::vector<Selected> select_containers(const Canary& canary, const NodeView& node);

void add_validators(Modules& modules);
void add_error_rate_check(Modules& modules);

}  // namespace watchdog::exec
