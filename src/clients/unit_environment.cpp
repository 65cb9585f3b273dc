#include "clients/unit_environment.h"

#include <algorithm>

#include "base/text.h"
#include "kubelet/flags.h"

namespace watchdog {

std::vector<std::string> parse_environment_file(std::string_view text) {
  std::vector<std::string> assignments;
  while (!(text = trim(text)).empty()) {
    const std::size_t equals = text.find_first_of("=\n");
    if (text[0] == '#' || text[0] == ';' || equals == text.npos || text[equals] == '\n') {
      text.remove_prefix(std::min(text.size(), text.find('\n')));
      continue;
    }
    const std::string_view name = trim(text.substr(0, equals));
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t", equals + 1)));
    // A quote counts only at the start of the value, and may span lines.
    const char end = text.starts_with('"') || text.starts_with('\'') ? text[0] : '\n';
    std::string value;
    std::size_t at = end == '\n' ? 0 : 1;
    for (; at < text.size() && text[at] != end; ++at) {
      const bool escaped = text[at] == '\\' && end != '\'' && at + 1 < text.size();
      if (escaped) ++at;
      if (!escaped || text[at] != '\n') value += text[at];
    }
    text.remove_prefix(std::min(text.size(), at + 1));
    assignments.push_back(cat(name, '=', trim(value)));
  }
  return assignments;
}

std::vector<std::string> expand_variables(const std::vector<std::string>& command,
                                          const std::vector<std::string>& environment) {
  const auto value_of = [&environment](std::string_view name) {
    std::string value;
    for (const std::string& assignment : environment) {
      if (assignment.starts_with(cat(name, '='))) value = assignment.substr(name.size() + 1);
    }
    return value;
  };
  std::vector<std::string> words;
  for (std::string_view word : command) {
    if (word.starts_with('$') && !word.starts_with("${")) {
      for (std::string& part : split_arguments(value_of(word.substr(1))).value_or({}))
        words.push_back(std::move(part));
      continue;
    }
    std::string& expanded = words.emplace_back();
    for (std::size_t open = word.find("${"); word.find('}', open) != word.npos; open = word.find("${")) {
      const std::size_t close = word.find('}', open);
      expanded += cat(word.substr(0, open), value_of(word.substr(open + 2, close - open - 2)));
      word.remove_prefix(close + 1);
    }
    expanded += word;
  }
  return words;
}

}  // namespace watchdog
