#include "policy/ini.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace watchdog {
namespace {

constexpr auto npos = std::string_view::npos;

// What editors and web pages slip into a file, and what it stands for.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> invisibles{{
    {"\r\n", "\n"},
    {"\r", "\n"},
    {"\ufeff", ""},
    {"\u200b", ""},
    {"\u00a0", " "},
    {"\u202f", " "},
}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 4> quotes{{
    {"\"", "\""},
    {"'", "'"},
    {"\u201c", "\u201d"},
    {"\u2018", "\u2019"},
}};

std::vector<std::string> physical_lines(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto* odd =
        std::ranges::find_if(invisibles, [&](const auto& pair) { return text.starts_with(pair.first); });
    plain += odd == invisibles.end() ? text.substr(0, 1) : odd->second;
    text.remove_prefix(odd == invisibles.end() ? 1 : odd->first.size());
  }
  std::vector<std::string> lines;
  for (std::size_t start = 0; start < plain.size();) {
    const std::size_t end = std::min(plain.find('\n', start), plain.size());
    lines.emplace_back(trim(std::string_view(plain).substr(start, end - start)));
    start = end + 1;
  }
  return lines;
}

bool is_comment(std::string_view line) {
  return line.starts_with('#') || line.starts_with(';');
}

// Where `mark` follows white space, outside quotes.
std::size_t find_trailing(std::string_view line, char mark) {
  for (std::size_t i = 1; i < line.size(); ++i) {
    const bool after_space = line[i - 1] == ' ' || line[i - 1] == '\t';
    if (line[i] == mark && after_space) return i;
    if ((line[i] == '"' || line[i] == '\'') && (after_space || line[i - 1] == '=')) {
      if (const std::size_t closing = line.find(line[i], i + 1); closing != npos) i = closing;
    }
  }
  return npos;
}

bool sets_command(std::string_view line) {
  return equal_ignoring_case(trim(line.substr(0, line.find('='))), "Command");
}

// Joins the line at `index` with its continuations, and leaves `index` at the last of them.
std::string logical_line(const std::vector<std::string>& lines, std::size_t& index) {
  const bool verbatim = sets_command(lines[index]);
  std::string joined;
  for (; index < lines.size(); ++index) {
    std::string_view line = lines[index];
    if (is_comment(line)) continue;
    if (!verbatim) line = trim(line.substr(0, find_trailing(line, '#')));
    joined += line;
    const std::size_t backslashes = line.size() - (line.find_last_not_of('\\') + 1);
    if (backslashes % 2 == 0) break;
    joined.back() = ' ';
  }
  return std::string(trim(joined));
}

std::string_view foreign_format(std::string_view line) {
  if (line.starts_with('{')) return "JSON";
  if (line.starts_with('<')) return "XML";
  if (line == "---" || line.starts_with("- ")) return "YAML";
  if (!line.starts_with('[') && line.find(':') < line.find('=')) return "YAML";
  return {};
}

IniLine mistake(int number, std::string cause) {
  return {IniLine::Kind::mistake, number, "", std::move(cause)};
}

// A line that is not understood may be part of a command, which may hold a token, so it is never quoted.
IniLine read_line(int number, std::string_view line) {
  if (std::ranges::any_of(line, [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; })) {
    return mistake(number, "the line has a control character; remove it");
  }
  if (!sets_command(line) && find_trailing(line, ';') != npos) {
    return mistake(number, "a comment at the end of a line starts with #, not with ;");
  }
  if (line.starts_with('[')) {
    if (line.find(']') != line.size() - 1 || line.find_first_of(",=") != npos) {
      return mistake(number, "this is no section header; write [Name] on a line of its own");
    }
    return {IniLine::Kind::section, number, std::string(trim(line.substr(1, line.size() - 2))), ""};
  }
  const std::size_t equals = line.find('=');
  if (equals == npos || equals == 0) {
    return mistake(number, "the line is not INI; write Key=value, [Section] or # comment");
  }
  return {IniLine::Kind::assignment, number, std::string(trim(line.substr(0, equals))),
          std::string(trim(line.substr(equals + 1)))};
}

}  // namespace

std::vector<IniLine> read_ini(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") || text.substr(0, 2).find('\0') != npos) {
    return {mistake(1, "the file is UTF-16 or binary; save it as UTF-8 text")};
  }
  const std::vector<std::string> lines = physical_lines(text);
  std::vector<IniLine> read;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    if (lines[index].empty() || is_comment(lines[index])) continue;
    const int number = static_cast<int>(index) + 1;
    const std::string line = logical_line(lines, index);
    if (const std::string_view format = foreign_format(line); read.empty() && !format.empty()) {
      return {mistake(number,
                      cat("this looks like ", format, ", but the format is INI: a [Section] line such as ",
                          "[Watchdog], then Key=value lines such as Mode=observe"))};
    }
    if (!line.empty()) read.push_back(read_line(number, line));
  }
  return read;
}

std::string_view unquote(std::string_view text) {
  for (const auto& [opening, closing] : quotes) {
    if (text.size() >= opening.size() + closing.size() && text.starts_with(opening) &&
        text.find(closing, opening.size()) == text.size() - closing.size()) {
      return trim(text.substr(opening.size(), text.size() - opening.size() - closing.size()));
    }
  }
  return text;
}

}  // namespace watchdog
