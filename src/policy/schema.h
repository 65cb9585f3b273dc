#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "engine/policy.h"

namespace watchdog {

// All keys of one section. "Alert", "Exec" and "Runtime" stand for every section of that kind.
struct SectionSchema {
  std::string_view name;
  std::vector<Key> keys;

  bool has_command() const { return name == "Alert" || name == "Exec"; }
  bool takes_instance() const { return has_command() || name == "Runtime"; }
};

struct Section {
  const SectionSchema* schema = nullptr;
  std::string instance;

  std::string title() const;  // "Exec web"
};

// Every module's keys, in the order of the reference page.
const std::vector<SectionSchema>& policy_schema();

// Letter case does not matter. An error says what was probably meant.
Result<Section> find_section(std::string_view header);
Result<Key> find_key(const Section& section, std::string_view name);

// "Mode belongs under [Watchdog] or [Rule REASON]"; empty if no section has such a key.
std::string where_key_belongs(std::string_view name);

}  // namespace watchdog
