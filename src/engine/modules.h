#pragma once

#include "engine/reporter.h"

namespace watchdog {

// What the checks and the outputs add to the engine and to the policy.
struct Modules {
  Checks checks;
  Reporters reporters;
  std::vector<Reason> reasons;
  std::vector<Key> keys;

  void add(std::span<const Reason> more) { reasons.insert(reasons.end(), more.begin(), more.end()); }
  void add(std::initializer_list<Key> more) { keys.insert(keys.end(), more); }
};

// Those of every check and of the metrics, and the common keys.
Modules all_modules();

}  // namespace watchdog
