#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/policy.h"

namespace watchdog::reference {

// A section as the manual presents it. "Check NAME" and "Rule REASON" hold the keys that all of their kind
// have, and the sections that follow them only their own.
struct Chapter {
  std::string title;
  std::vector<Key> keys;
  bool generic = false;
};

std::vector<Chapter> chapters();

std::string default_of(const Key& key);
bool default_varies(const Key& key);
std::string form_of(const Key& key);  // "time span", "repair or observe"

// Lines of at most `width`, each starting with `prefix`.
std::string wrap(std::string_view text, std::string_view prefix, std::size_t width);

// The generated part of each file.
std::string policy_page();
std::string reasons_page();
std::string manual_page();
std::string default_policy();
std::string journal_catalog();

}  // namespace watchdog::reference
