#include "policy/steps.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "checks/kubelet/reasons.h"
#include "checks/pods/reasons.h"
#include "engine/reasons.h"
#include "policy/suggest.h"

namespace watchdog {
namespace {

constexpr std::size_t max_steps = 16;
constexpr std::size_t longest_unit_name = 255;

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
  if (reason == reasons::PodStuckTerminating || reason == reasons::PlegStalled) {
    return cat(reason.name, " is repaired through its cause; put ", name_of(action),
               " in the rule of that cause, such as [Rule ShimUnresponsive] or [Rule MountBusy]");
  }
  return cat(name_of(action), " cannot repair ", reason.name, "; write ",
             alternatives(spellings(allowed_actions(reason.repairs))));
}

}  // namespace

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
  if (name.size() > longest_unit_name || name.starts_with('.') || name.starts_with('@') ||
      contains(name, "..") || contains(name, "@.") || !std::ranges::all_of(name, fits)) {
    return invalid(cat("\"", excerpt(text), "\" is no unit name; write one such as pager.service"));
  }
  return name;
}

}  // namespace watchdog
