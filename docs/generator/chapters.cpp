#include <algorithm>

#include "base/text.h"
#include "engine/keys.h"
#include "policy/schema.h"
#include "policy/suggest.h"
#include "policy/values.h"
#include "reference.h"

namespace watchdog::reference {
namespace {

std::string_view first_word(std::string_view section) {
  return section.substr(0, section.find(' '));
}

// The same key in each [Check] or each [Rule]; empty if it is not one that they all have.
std::vector<Key> siblings(const Key& key) {
  static const std::vector<Key> common = keys::common();
  std::vector<Key> found;
  for (const Key& other : common) {
    if (other.name == key.name && first_word(other.section) == first_word(key.section))
      found.push_back(other);
  }
  return found.size() > 1 ? found : std::vector<Key>{};
}

}  // namespace

std::vector<Chapter> chapters() {
  std::vector<Chapter> all;
  std::string_view previous_kind;
  for (const SectionSchema& section : policy_schema()) {
    const std::string_view kind = first_word(section.name);
    Chapter shared{cat(kind, kind == "Rule" ? " REASON" : " NAME"), {}, true};
    Chapter own{
        section.takes_instance() ? shared.title : std::string(section.name), {}, section.takes_instance()};
    for (const Key& key : section.keys) (siblings(key).empty() ? own : shared).keys.push_back(key);
    if (!shared.keys.empty() && kind != previous_kind) all.push_back(shared);
    if (!own.keys.empty()) all.push_back(own);
    previous_kind = kind;
  }
  return all;
}

std::string default_of(const Key& key) {
  return format_value(key, Policy{}.get(key));
}

bool default_varies(const Key& key) {
  return std::ranges::any_of(siblings(key),
                             [&](const Key& other) { return default_of(other) != default_of(key); });
}

std::string form_of(const Key& key) {
  switch (key.kind) {
    case KeyKind::flag:
      return "yes or no";
    case KeyKind::count:
      return "number";
    case KeyKind::percent:
      return "percentage";
    case KeyKind::bytes:
      return "size";
    case KeyKind::duration:
      return "time span";
    case KeyKind::budget:
      return "budget";
    case KeyKind::choice:
      return alternatives(split(key.choices));
    case KeyKind::text:
      return "text";
    case KeyKind::path:
      return "path";
    case KeyKind::words:
      return "list";
    case KeyKind::command:
      return "command";
    case KeyKind::steps:
      return "actions";
  }
  return "";
}

std::string wrap(std::string_view text, std::string_view prefix, std::size_t width) {
  std::vector<std::string> lines;
  for (const std::string_view word : split(text)) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > width) {
      lines.push_back(cat(prefix, word));
    } else {
      lines.back() += cat(" ", word);
    }
  }
  return join(lines, "\n") + "\n";
}

}  // namespace watchdog::reference
