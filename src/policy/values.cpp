#include "policy/values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>

#include "base/path.h"
#include "base/text.h"
#include "policy/command_line.h"
#include "policy/ini.h"
#include "policy/listen_address.h"
#include "policy/suggest.h"
#include "policy/time_span.h"
#include "remediation/budgets.h"

namespace watchdog {
namespace {

constexpr std::string_view size_prefixes = "KMGT";
constexpr double max_size = 1e18;
constexpr std::size_t max_steps = 16;
constexpr std::size_t max_unit_name = 255;
constexpr std::size_t max_value_size = 4096;
constexpr std::size_t max_socket_path = 107;

bool is_one_of(std::string_view text, std::string_view words) {
  return std::ranges::count(split(words), lower_case(text)) > 0;
}

Result<std::int64_t> parse_flag(std::string_view text) {
  if (is_one_of(text, "yes y true t on 1")) return 1;
  if (is_one_of(text, "no n false f off 0")) return 0;
  return invalid("write yes or no");
}

Result<std::int64_t> parse_whole(std::string_view text, std::string_view advice) {
  if (const std::optional<std::int64_t> number = parse_integer(text)) return *number;
  return invalid(std::string(advice));
}

Result<std::int64_t> parse_size(std::string_view text) {
  double size = 0;
  const auto [rest, failure] =
      std::from_chars(text.data(), text.data() + text.size(), size, std::chars_format::fixed);
  std::string unit = lower_case(trim(text.substr(static_cast<std::size_t>(rest - text.data()))));
  if (const std::size_t power = lower_case(size_prefixes).find(unit[0]); power != std::string::npos) {
    size *= static_cast<double>(std::int64_t{1024} << (10 * power));
    unit.erase(0, unit[1] == 'i' ? 2 : 1);
  }
  if (failure != std::errc{} || !(unit.empty() || unit == "b") || !(size >= 0 && size <= max_size)) {
    return invalid("not a size; write one such as 512K or 12M");
  }
  return static_cast<std::int64_t>(size);
}

std::string format_size(std::int64_t size) {
  std::size_t power = 0;
  for (; size != 0 && size % 1024 == 0 && power < size_prefixes.size(); ++power) size /= 1024;
  return power == 0 ? cat(size) : cat(size, size_prefixes[power - 1]);
}

std::string format_number(KeyKind kind, std::int64_t number) {
  switch (kind) {
    case KeyKind::flag:
      return number != 0 ? "yes" : "no";
    case KeyKind::percent:
      return cat(number, "%");
    case KeyKind::bytes:
      return format_size(number);
    case KeyKind::duration:
      return format_time_span(Duration(number));
    default:
      return cat(number);
  }
}

// A probe that never runs or never ends would switch its check off without saying so.
Result<std::int64_t> parse_duration(const Key& key, std::string_view text) {
  const Result<Duration> span = parse_time_span(text);
  if (!span) return span.error();
  const bool paces_a_probe = key.name.ends_with("PeriodSec") || key.name.ends_with("TimeoutSec");
  if (paces_a_probe && (*span == 0s || *span == forever)) {
    return invalid(
        "a period or timeout cannot be 0 or infinity; write a span such as 5s, or turn the check off with "
        "Enabled=no");
  }
  if (*span == forever && (key.name == "TermGraceSec" || key.name == "ProofSec")) {
    return invalid("a repair cannot wait without end; write a span such as 30s");
  }
  return span->count();
}

Result<std::int64_t> parse_by_kind(const Key& key, std::string_view text) {
  switch (key.kind) {
    case KeyKind::flag:
      return parse_flag(text);
    case KeyKind::percent:
      if (text.ends_with('%')) text.remove_suffix(1);
      return parse_whole(trim(text), "write a whole percentage, such as 90%");
    case KeyKind::bytes:
      return parse_size(text);
    case KeyKind::duration:
      return parse_duration(key, text);
    default:
      return parse_whole(text, "write a whole number, such as 3");
  }
}

std::int64_t max_of(const Key& key) {
  if (key.kind == KeyKind::percent && key.max == Key{}.max) return 100;
  if (key.kind == KeyKind::count) return std::min<std::int64_t>(key.max, std::numeric_limits<int>::max());
  return key.max;
}

Result<std::int64_t> parse_number(const Key& key, std::string_view text) {
  if (text.empty())
    return invalid(cat("the value is missing; the default is ", format_number(key.kind, key.number)));
  const Result<std::int64_t> number = parse_by_kind(key, text);
  if (!number) return number.error();
  if (*number < key.min) return invalid(cat("it must be at least ", format_number(key.kind, key.min)));
  if (*number > max_of(key)) return invalid(cat("it must be at most ", format_number(key.kind, max_of(key))));
  return *number;
}

std::vector<Action> allowed_actions(std::string_view repairs) {
  std::vector<Action> actions;
  for (const ActionInfo& action : all_actions()) {
    if (!action.needs_target || std::ranges::count(split(repairs), action.name) > 0) {
      actions.push_back(action.action);
    }
  }
  return actions;
}

std::vector<std::string_view> spellings(const std::vector<Action>& actions) {
  std::vector<std::string_view> names;
  names.reserve(actions.size());
  for (const Action action : actions)
    names.push_back(action == Action::start ? "start:UNIT" : name_of(action));
  return names;
}

// Adds ".service" to a name that has no type, as systemctl does.
Result<std::string> parse_unit_name(std::string_view text) {
  static const std::vector<std::string_view> types =
      split("service target socket timer path mount automount swap slice scope device");
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view(":-_.@\\").find(static_cast<char>(c)) != std::string_view::npos;
  };
  std::string name(text);
  const std::size_t dot = name.rfind('.');
  const std::string type = dot == std::string::npos ? "" : lower_case(name.substr(dot + 1));
  if (std::ranges::count(types, type) > 0) {
    name.replace(dot + 1, type.size(), type);
  } else if (const auto meant = closest(type, types); meant && type.size() > 3) {
    return invalid(cat("\"", excerpt(text), "\" has no known unit type; did you mean .", *meant, "?"));
  } else {
    name += ".service";
  }
  if (name.size() > max_unit_name || name.starts_with('.') || name.starts_with('@') || contains(name, "..") ||
      contains(name, "@.") || !std::ranges::all_of(name, fits)) {
    return invalid(cat("\"", excerpt(text), "\" is no unit name; write one such as pager.service"));
  }
  return name;
}

Result<Step> read_step(std::string_view word, const std::vector<Action>& allowed) {
  const std::size_t colon = word.find(':');
  if (equal_ignoring_case(word.substr(0, colon), "start")) {
    if (colon == std::string_view::npos || colon + 1 == word.size()) {
      return invalid("start needs a unit, with no space between, as in start:pager.service");
    }
    const Result<std::string> unit = parse_unit_name(word.substr(colon + 1));
    if (!unit) return unit.error();
    return Step{Action::start, *unit};
  }
  if (const std::optional<Step> step = parse_step(word)) return *step;
  if (equal_ignoring_case(word, "none")) return invalid("for no action, write nothing after the =");
  return invalid(cat("unknown action \"", excerpt(word), "\"; ", suggest(word, spellings(allowed))));
}

std::string why_not(Action action, const Reason& reason) {
  return cat(name_of(action), " cannot repair ", reason.name, "; write ",
             alternatives(spellings(allowed_actions(reason.repairs))),
             reason.repairs.empty()
                 ? ". If another reason explains it, it is repaired through its cause, by that reason's rule"
                 : "");
}

// The words of Actions= or Escalate=, in their usual spelling, if that rule can carry them out.
Result<std::vector<std::string>> parse_steps(const Key& key, const std::vector<std::string>& words) {
  const std::optional<Reason> reason = Reason::named(split(key.section).back());
  if (!reason) return invalid("actions belong under a [Rule REASON]");
  if (words.size() > max_steps) return invalid(cat("more than ", max_steps, " actions"));

  const std::vector<Action> allowed = allowed_actions(reason->repairs);
  std::vector<std::string> names;
  for (const std::string& word : words) {
    const Result<Step> step = read_step(word, allowed);
    if (!step) return step.error();
    if (std::ranges::count(allowed, step->action) == 0) {
      return invalid(why_not(step->action, *reason));
    }
    if (step->action != Action::dump && std::ranges::count(names, name_of(*step)) > 0) {
      return invalid(cat(name_of(*step), " is named twice; Budget= says how often a repair is tried"));
    }
    names.push_back(name_of(*step));
  }
  return names;
}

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
  if (path.size() > max_socket_path) return invalid("the path is too long for a socket");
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

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, " \t,")) {
    if (!unquote(word).empty()) words.emplace_back(unquote(word));
  }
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
  if (text.size() > max_value_size)
    return invalid(cat("the value is longer than ", max_value_size, " bytes"));
  const std::string_view bare = unquote(text);
  switch (key.kind) {
    case KeyKind::command:
      return as_words(parse_command(text));
    case KeyKind::words:
      return Setting{.words = split_words(bare)};
    case KeyKind::steps:
      return as_words(parse_steps(key, split_words(bare)));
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
