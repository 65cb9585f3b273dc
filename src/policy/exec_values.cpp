#include "policy/exec_values.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <utility>

#include "base/redact.h"
#include "base/text.h"
#include "policy/command_line.h"
#include "policy/ini.h"
#include "policy/suggest.h"

namespace watchdog {
namespace {

constexpr auto npos = std::string_view::npos;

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

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, " \t,")) {
    if (!unquote(word).empty()) words.emplace_back(unquote(word));
  }
  return words;
}

bool can_all_match(std::string_view key, const std::vector<std::string>& words) {
  const auto is_torn = [](const std::string& a, const std::string& b) {
    return a.ends_with('=') && !contains(b, "=");  // "app= web"
  };
  return std::ranges::all_of(words, [key](const std::string& word) { return can_match(key, word); }) &&
         std::ranges::adjacent_find(words, is_torn) == words.end();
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
  const std::vector<std::string> meant = words_of(respell(key, std::string(text)));
  if (!meant.empty() && can_all_match(key, meant)) return cat("write ", key, "=", excerpt(join(meant, " ")));
  if (contains_any(text, "! notin")) {
    return cat("nothing can be excluded, so write what to select, as in ", key,
               key == "Label" ? "=tier=front" : "=web-*");
  }
  if (key == "Label") return "write KEY or KEY=GLOB, as in Label=app=web-*; a glob knows only * and ?";
  return cat("write names or globs, as in ", key, "=web-* db; a glob knows only * and ?");
}

// All labels must match, and a label has one value.
Result<Done> check_labels_agree(const std::vector<std::string>& labels) {
  for (const std::string& exact : labels) {
    const std::string key = exact.substr(0, exact.find('=') + 1);
    if (key.empty() || contains_any(exact, "* ?")) continue;
    for (const std::string& other : labels) {
      if (!other.starts_with(key) || matches_glob(other, exact)) continue;
      return invalid(cat("this can never match, since all labels must; write Label=", excerpt(exact),
                         ", and give the other value an [Exec] section of its own"));
    }
  }
  return Done{};
}

// The program that the first word stands for, without brackets, prefixes or arguments.
std::string program_in(std::string_view word) {
  const std::vector<std::string_view> parts = split(word, " \t=,;[]\"'");
  std::string_view program = parts.empty() ? "" : parts[0];
  program.remove_prefix(std::min(program.find_first_not_of("-@+!:"), program.size()));
  return std::string(is_made_of(program, "/._+-") && !program.starts_with("CMD") ? program : "PROGRAM");
}

// `[` is a program too, but nobody calls it with a lone operand or with commas.
bool is_json_list(const std::vector<std::string>& words) {
  if (words[0] != "[") return words[0].starts_with('[') && words[0] != "[[";
  return words.size() <= 3 || words[1].ends_with(',');
}

bool needs_shell(std::string_view program) {
  return program.find_first_of("=$`|&;<>(*") != npos || program.starts_with('~') ||
         std::ranges::count(split("[[ { ! . : cd eval exec exit export for if set source until while"),
                            program) > 0;
}

}  // namespace

Result<std::vector<std::string>> parse_selector(std::string_view key, std::string_view text) {
  std::vector<std::string> words = words_of(text);
  if (!can_all_match(key, words)) return invalid(cat("this can never match; ", selector_advice(key, text)));
  if (words.size() > 64) return invalid("more than 64 words; use a glob, as in web-*");
  if (const Result<Done> agree = check_labels_agree(words); !agree) return agree.error();
  return words;
}

Result<std::vector<std::string>> parse_command(std::string_view text) {
  Result<std::vector<std::string>> words = split_command_line(text);
  if (!words || words->empty()) return words;
  const std::string& program = words->front();
  const auto refuse = [&](std::string_view cause, std::string_view first_word) {
    return invalid(cat(cause, "; write Command=", excerpt(program_in(first_word)),
                       ", followed by any arguments with spaces between them"));
  };
  if (words->back() == withheld) return invalid("its arguments were withheld; run `policy show` as root");
  if (is_json_list(*words)) {
    return refuse("a list in brackets can never run",
                  program == "[" && words->size() > 1 ? (*words)[1] : program);
  }
  if (program.starts_with('/')
          ? contains(base_name(program), " ") || contains(program, " -") || contains(program, " /")
          : contains(program, " ")) {
    return refuse("the quotes make the arguments part of the program's name", program);
  }
  if (needs_shell(program)) return invalid("only a shell could run this; write Command=/bin/sh -c '...'");
  if (program.empty() || program.find_first_of("-@+!:#") == 0 || program.ends_with(',') ||
      program.ends_with('/') || program == "CMD" || program == "CMD-SHELL" ||
      contains_any(program, "\u201c \u2018")) {
    return refuse("its first word is not a program", program);
  }
  return words;
}

Policy without_arguments(Policy policy) {
  for (auto& [title, settings] : policy.sections) {
    const auto command = settings.find("Command");
    if (command == settings.end() || command->second.words.empty()) continue;
    std::vector<std::string>& words = command->second.words;
    const std::string program = words[0].substr(0, words[0].find(' '));
    if (words.size() > 1 || words[0] != program) words = {program, std::string(withheld)};
  }
  return policy;
}

}  // namespace watchdog
