#include "policy/values.h"

#include <algorithm>
#include <cctype>

#include "base/path.h"
#include "base/text.h"
#include "policy/command_line.h"
#include "policy/exec_values.h"
#include "policy/ini.h"
#include "policy/listen_address.h"
#include "policy/numbers.h"
#include "policy/steps.h"
#include "policy/suggest.h"
#include "policy/time_span.h"
#include "remediation/budgets.h"

namespace watchdog {
namespace {

constexpr std::size_t longest_value = 4096;
constexpr std::size_t longest_socket_path = 107;

Result<Setting> as_text(const Result<std::string>& text) {
  if (!text) return text.error();
  return Setting{.text = *text};
}

Result<Setting> as_words(const Result<std::vector<std::string>>& words) {
  if (!words) return words.error();
  return Setting{.words = *words};
}

Result<Setting> parse_budget(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::optional<std::int64_t> count = parse_integer(trim(text.substr(0, slash)));
  const std::string_view window = slash == std::string_view::npos ? "" : trim(text.substr(slash + 1));
  if (!count || *count < 0 || window.empty()) {
    return invalid("a budget is a count and a window; write the form 3/1h, for three in any hour");
  }
  if (*count > largest_budget) return invalid(cat("the count is at most ", largest_budget));
  if (window.find_first_not_of("0123456789") == std::string_view::npos && parse_integer(window) < 60) {
    return invalid("the window needs a unit; write the form 3/1h");
  }
  const bool bare_unit = std::isalpha(static_cast<unsigned char>(window[0])) != 0;
  const Result<Duration> span = parse_time_span(cat(bare_unit ? "1" : "", window));
  if (!span || *span < 1s) return invalid("the window is a time span of 1s or more; write the form 3/1h");
  return Setting{.number = *count, .window = *span};
}

Result<std::string> parse_choice(const Key& key, std::string_view text) {
  const std::vector<std::string_view> choices = split(key.choices);
  for (const std::string_view choice : choices) {
    if (equal_ignoring_case(choice, text)) return std::string(choice);
  }
  if (text.empty() && key.text.empty()) return std::string();
  return invalid(cat(text.empty() ? "the value is missing; " : "unknown value; ", suggest(text, choices)));
}

Result<std::string> parse_endpoint(std::string_view text) {
  const std::string_view path = without_unix_scheme(text);
  if (!path.starts_with('/')) {
    return invalid(
        "not a local socket; write unix:///run/NAME.sock, with three slashes, or an absolute path");
  }
  if (path.size() > longest_socket_path) return invalid("the path is too long for a socket");
  return cat(path.size() == text.size() ? "" : "unix://", path);
}

Result<std::string> parse_text(const Key& key, std::string_view text) {
  if (text.empty()) return std::string();
  if (text.find_first_of("\"'") != std::string_view::npos || unquote(text) != text || text.ends_with('\\')) {
    return invalid("it has a stray quote or backslash");
  }
  if (key.section == "Runtime" && key.name == "Endpoint") return parse_endpoint(text);
  if (key.section == "Metrics" && key.name == "Listen") {
    const Result<Address> address = parse_address(text);
    if (!address) return address.error();
  }
  if (key.name == "Unit") return parse_unit_name(text);
  if (key.kind == KeyKind::path && !text.starts_with('/')) return invalid("the path must be absolute");
  return std::string(text);
}

Result<std::vector<std::string>> parse_words(const Key& key, std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, " \t,")) {
    const Result<std::string> plain = parse_text(key, unquote(word));
    if (!plain) return plain.error();
    if (!plain->empty()) words.push_back(*plain);
  }
  if (key.kind == KeyKind::steps) return parse_steps(key, words);
  return words;
}

// A default below the key's range stands for no value, and is written as nothing.
bool may_be_empty(const Key& key) {
  return key.number < key.min;
}

// Quotes keep a # or ; from being read as a comment.
std::string protect(const std::string& text) {
  return text.find_first_of("#;") == std::string::npos ? text : cat('"', text, '"');
}

}  // namespace

Result<Setting> parse_value(const Key& key, std::string_view text) {
  if (text.size() > longest_value) return invalid(cat("the value is longer than ", longest_value, " bytes"));
  const std::string_view bare = unquote(text);
  switch (key.kind) {
    case KeyKind::command:
      return as_words(parse_command(text));
    case KeyKind::words:
    case KeyKind::steps:
      return as_words(key.section == "Exec" ? parse_selector(key.name, bare) : parse_words(key, bare));
    case KeyKind::text:
    case KeyKind::path:
      return as_text(parse_text(key, bare));
    case KeyKind::choice:
      return as_text(parse_choice(key, bare));
    case KeyKind::budget:
      return parse_budget(bare);
    default:
      if (bare.empty() && may_be_empty(key)) return Setting{.number = key.number};
      const Result<std::int64_t> number = parse_number(key, bare);
      if (!number) return number.error();
      return Setting{.number = *number};
  }
}

std::string format_value(const Key& key, const Setting& setting) {
  switch (key.kind) {
    case KeyKind::command:
      return join_command_line(setting.words);
    case KeyKind::words:
    case KeyKind::steps:
      return protect(join(setting.words, " "));
    case KeyKind::text:
    case KeyKind::path:
    case KeyKind::choice:
      return protect(setting.text);
    case KeyKind::budget:
      return cat(setting.number, "/", format_time_span(setting.window));
    default:
      return may_be_empty(key) && setting.number == key.number ? "" : format_number(key.kind, setting.number);
  }
}

}  // namespace watchdog
