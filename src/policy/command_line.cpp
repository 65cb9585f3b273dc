#include "policy/command_line.h"

#include <optional>
#include <utility>

#include "base/text.h"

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

}  // namespace watchdog
