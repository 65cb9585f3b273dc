#include "policy/command_line.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "base/redact.h"
#include "base/text.h"
#include "policy/suggest.h"

namespace watchdog {
namespace {

constexpr std::string_view escape_letters = "abfnrtvs\\\"' ;";
constexpr std::string_view escape_meanings = "\a\b\f\n\r\t\v \\\"' ;";
constexpr std::string_view hex_digits = "0123456789abcdef";

// Takes what follows a backslash off the front. An unknown escape, as in a regular expression, stays as it
// is.
char take_escape(std::string_view& text) {
  if (text.empty()) return '\\';
  if (const std::size_t known = escape_letters.find(text[0]); known != std::string_view::npos) {
    text.remove_prefix(1);
    return escape_meanings[known];
  }
  if (text.size() < 3) return '\\';
  const std::optional<std::int64_t> code =
      text[0] == 'x' ? parse_integer(text.substr(1, 2), 16) : parse_integer(text.substr(0, 3), 8);
  if (!code || *code <= 0 || *code > 0xff) return '\\';
  text.remove_prefix(3);
  return static_cast<char>(*code);
}

std::string quote(const std::string& word) {
  const bool plain = printable(word) == word;
  if (plain && !word.empty() && word.find_first_of(" \\\"'#\u00a0\u202f\u200b\ufeff") == std::string::npos)
    return word;
  std::string quoted = "\"";
  for (const char c : word) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte >= 0x7f) {
      quoted += cat("\\x", hex_digits[byte / 16], hex_digits[byte % 16]);
    } else {
      if (c == '"' || c == '\\') quoted += '\\';
      quoted += c;
    }
  }
  return quoted + '"';
}

// The program that the first word stands for, without brackets, prefixes or arguments.
std::string program_in(std::string_view word) {
  const std::vector<std::string_view> parts = split(word, " \t=,;[]\"'");
  std::string_view program = parts.empty() ? "" : parts[0];
  program.remove_prefix(std::min(program.find_first_not_of("-@+!:"), program.size()));
  const bool is_path = !program.empty() && std::ranges::all_of(program, [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains("/._+-", {&c, 1});
  });
  return std::string(is_path && !program.starts_with("CMD") ? program : "PROGRAM");
}

// `[` is a program too, but nobody calls it with a lone operand or with commas.
bool is_json_list(const std::vector<std::string>& words) {
  if (words[0] != "[") return words[0].starts_with('[') && words[0] != "[[";
  return words.size() <= 3 || words[1].ends_with(',');
}

bool needs_shell(std::string_view program) {
  return program.find_first_of("=$`|&;<>(*") != std::string_view::npos || program.starts_with('~') ||
         std::ranges::count(split("[[ { ! . : cd eval exec exit export for if set source until while"),
                            program) > 0;
}

// Only a whole word, since the script after `sh -c` is full of them.
bool is_shell_operator(std::string_view word) {
  if (contains(word, " ")) return false;
  return std::ranges::count(split("| || |& & && ; <"), word) > 0 ||
         std::ranges::any_of(split("> 1> 2> &> </"),
                             [word](std::string_view start) { return word.starts_with(start); });
}

}  // namespace

Result<std::vector<std::string>> split_command_line(std::string_view text) {
  // The program would see its argument end there.
  if (text.find('\0') != std::string_view::npos) return Error{ErrorKind::invalid, "it holds a NUL byte"};
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  while (!text.empty()) {
    const char c = text[0];
    text.remove_prefix(1);
    if (open_quote == 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == '\\') {
      words.back() += take_escape(text);
    } else if (open_quote == 0 && (c == '"' || c == '\'')) {
      open_quote = c;
    } else if (open_quote != 0 && c == open_quote) {
      open_quote = 0;
    } else {
      words.back() += c;
    }
  }
  if (open_quote != 0) return Error{ErrorKind::invalid, cat("the closing ", open_quote, " is missing")};
  return words;
}

std::string join_command_line(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  quoted.reserve(words.size());
  for (const std::string& word : words) quoted.push_back(quote(word));
  return join(quoted, " ");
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
      program.ends_with('/') || program == "CMD" || program == "CMD-SHELL" || contains(program, "\u201c") ||
      contains(program, "\u2018")) {
    return refuse("its first word is not a program", program);
  }
  return words;
}

std::string_view warn_about_command(const std::vector<std::string>& words) {
  if (std::ranges::count(words, "#") > 0)
    return "# and what follows it are arguments of Command=; put a comment on a line of its own";
  if (std::ranges::none_of(words, is_shell_operator)) return "";
  return "no shell reads Command=, so |, && and > are only arguments; for a shell, write "
         "Command=/bin/sh -c '...'";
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
