// Refuses an [Exec] section that could never match a container, and says what to write instead.
#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/text.h"
#include "checks/exec/canary.h"
#include "checks/exec/keys.h"

namespace watchdog::exec {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::array selectors{keys::container, keys::pod, keys::pod_namespace, keys::label};

std::string excerpt(std::string_view typed) {
  return printable(shorten(typed, 80));
}

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [punctuation](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || punctuation.find(c) != npos;
  });
}

bool contains_any(std::string_view text, std::string_view parts) {
  return std::ranges::any_of(split(parts), [text](std::string_view part) { return contains(text, part); });
}

// Whether the glob fits some DNS name, which is what Kubernetes requires of pods and namespaces.
bool fits_dns_name(std::string_view glob, std::string_view punctuation) {
  return is_made_of(glob, punctuation) && lower_case(glob) == glob &&
         !contains_any(cat('.', glob, '.'), ".. .- -.");
}

bool can_match(std::string_view key, std::string_view word) {
  if (key == "Namespace") return fits_dns_name(word, "*?-");
  if (key == "Container") {
    return is_made_of(word, "*?-._") && word.find_first_of("-._") != 0 && !contains_any(word, "-.* _.*");
  }
  if (key == "Pod") {
    const std::size_t slash = word.find('/');
    return (slash == npos || can_match("Namespace", word.substr(0, slash))) &&
           fits_dns_name(word.substr(slash + 1), "*?-.");
  }
  const std::size_t equals = word.find('=');
  const std::string_view value = equals == npos ? "" : word.substr(equals + 1);
  return is_made_of(word.substr(0, equals), "-._/") && !word.starts_with('-') &&
         value.find_first_of("^$|()[]{}\\\"'") == npos && value.find_first_of("=~") != 0 &&
         !value.starts_with(".*") && !contains_any(value, "-.* .+ \u201c \u2018");
}

bool can_all_match(std::string_view key, const std::vector<std::string>& words) {
  const auto is_split_label = [](const std::string& a, const std::string& b) {
    return a.ends_with('=') && !contains(b, "=");  // "app= web"
  };
  return std::ranges::all_of(words, [key](const std::string& word) { return can_match(key, word); }) &&
         std::ranges::adjacent_find(words, is_split_label) == words.end();
}

using Replacements = std::initializer_list<std::pair<std::string_view, std::string_view>>;

void replace_each(std::string& text, Replacements replacements) {
  for (const auto& [from, to] : replacements) {
    for (std::size_t at = text.find(from); at != npos; at = text.find(from, at + to.size())) {
      text.replace(at, from.size(), to);
    }
  }
}

// Translates the habits of YAML, JSON, kubectl and regular expressions.
std::string respell(std::string_view key, std::string text) {
  if (text.starts_with("- ")) text.erase(0, 2);
  if ((text.starts_with('[') && text.ends_with(']')) || (text.starts_with('{') && text.ends_with('}'))) {
    text = text.substr(1, text.size() - 2);
  }
  replace_each(text, {{"\"", ""}, {"'", ""}, {"^", ""}, {"$", ""}, {".*", "*"}, {".+", "*"}, {"\\.", "."}});
  if (key == "Label") {
    replace_each(text, {{":", "="}, {" =", "="}, {"= ", "="}, {"==", "="}, {"=~", "="}});
    return text;
  }
  replace_each(text, {{"|", " "}, {";", " "}});
  if (key == "Container")
    return std::string(text.starts_with('/') || contains(text, "://") ? base_name(text) : text);
  replace_each(text, {{"_", "-"}});
  return lower_case(text);
}

std::string selector_advice(std::string_view key, std::string_view text) {
  const std::string respelt = respell(key, std::string(text));
  const std::vector<std::string_view> parts = split(respelt, " \t,");
  const std::vector<std::string> meant(parts.begin(), parts.end());
  if (!meant.empty() && can_all_match(key, meant)) return cat("write ", key, "=", excerpt(join(meant, " ")));
  if (contains_any(text, "! notin")) {
    return cat("nothing can be excluded, so write what to select, as in ", key,
               key == "Label" ? "=tier=front" : "=web-*");
  }
  if (key == "Label") return "write KEY or KEY=GLOB, as in Label=app=web-*; a glob knows only * and ?";
  return cat("write names or globs, as in ", key, "=web-* db; a glob knows only * and ?");
}

std::optional<PolicyProblem> validate_selector(const Key& key, std::string_view text, const Setting& value) {
  const std::vector<std::string>& words = value.words;
  if (!can_all_match(key.name, words))
    return PolicyProblem{cat("this can never match; ", selector_advice(key.name, text))};
  if (words.size() > 64) return PolicyProblem{"more than 64 words; use a glob, as in web-*"};
  // All labels must match, and a label has one value.
  for (const std::string& exact : words) {
    const std::string name = exact.substr(0, exact.find('=') + 1);
    if (name.empty() || contains_any(exact, "* ?")) continue;
    for (const std::string& other : words) {
      if (!other.starts_with(name) || matches_glob(other, exact)) continue;
      return PolicyProblem{cat("this can never match, since all labels must; write Label=", excerpt(exact),
                               ", and give the other value an [Exec] section of its own")};
    }
  }
  return std::nullopt;
}

std::vector<PolicyProblem> validate_section(const Policy& policy, const std::string& name,
                                            const std::string& origin) {
  std::vector<PolicyProblem> problems;
  if (policy.words(keys::command, name).empty()) {
    problems.push_back(
        {cat(origin, ": [Exec ", name, "] has no command; add a line such as Command=/bin/true")});
  }
  const Setting pods = policy.get(keys::pod, name);
  const std::vector<std::string> namespaces = policy.words(keys::pod_namespace, name);
  for (const std::string& pod : pods.words) {
    const std::string own = pod.substr(0, pod.find('/'));
    if (own == pod || namespaces.empty() || own.find_first_of("*?") != std::string::npos ||
        std::ranges::any_of(namespaces, [&](const std::string& glob) { return matches_glob(glob, own); })) {
      continue;
    }
    problems.push_back({cat(pods.origin, ": Pod=", excerpt(pod),
                            " can never match, since Namespace= leaves its namespace out; ",
                            "write Pod=", excerpt(base_name(pod)), ", or remove Namespace=")});
  }
  if (std::ranges::all_of(selectors, [&](const Key& key) { return policy.words(key, name).empty(); })) {
    problems.push_back({cat(origin, ": [Exec ", name,
                            "] selects no container; add Container=, Pod=, Namespace= or Label=")});
  }
  return problems;
}

}  // namespace

void add_validators(Modules& modules) {
  for (const Key& key : selectors) modules.key_validators.push_back({key, validate_selector});
  modules.section_validators.push_back({"Exec", validate_section});
}

}  // namespace watchdog::exec
