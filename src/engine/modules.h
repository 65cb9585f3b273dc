#pragma once

#include "engine/reporter.h"

namespace watchdog {

// What is wrong with a policy. Unless it is an error, the policy still loads.
struct PolicyProblem {
  std::string message;
  bool is_error = true;
};

// Judges a value that has the form of its key's kind. `text` is as it was typed.
struct KeyValidator {
  Key key;
  std::optional<PolicyProblem> (*validate)(const Key& key, std::string_view text, const Setting& value);
};

// Judges each [SECTION NAME] once all files are read. A message starts with FILE:LINE, such as `origin`.
struct SectionValidator {
  std::string_view section;
  std::vector<PolicyProblem> (*validate)(const Policy& policy, const std::string& name,
                                         const std::string& origin);
};

// What the checks and the outputs add to the engine and to the policy.
struct Modules {
  Checks checks;
  Reporters reporters;
  std::vector<Reason> reasons;
  std::vector<Key> keys;
  std::vector<KeyValidator> key_validators;
  std::vector<SectionValidator> section_validators;

  void add(std::span<const Reason> more) { reasons.insert(reasons.end(), more.begin(), more.end()); }
  void add(std::initializer_list<Key> more) { keys.insert(keys.end(), more); }
};

// Those of every check and of the metrics, and the common keys.
Modules all_modules();

}  // namespace watchdog
