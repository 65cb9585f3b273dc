#include "base/redact.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace watchdog {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view word_ends = " \t\n\"',&";
constexpr std::size_t min_token_size = 20;

constexpr std::array<std::string_view, 7> secret_names{"password", "passwd",     "secret",     "token",
                                                       "key",      "credential", "credentials"};

// Where a secret lies. Each finder looks only at `at` in lower-cased text, and gives an empty span for none.
struct Span {
  std::size_t start = 0;
  std::size_t end = 0;
};

Span word_from(std::string_view text, std::size_t start) {
  start = std::min(text.find_first_not_of(' ', start), text.size());
  if (start < text.size() && (text[start] == '"' || text[start] == '\'')) {
    const std::array<char, 3> ends{text[start], '\n', '\0'};
    return {start + 1, std::min(text.find_first_of(ends.data(), start + 1), text.size())};
  }
  return {start, std::min(text.find_first_of(word_ends, start), text.size())};
}

Span pem_block(std::string_view text, std::size_t at) {
  const std::size_t last_line = text.find("-----end ", at);
  const std::size_t end = last_line == npos ? npos : text.find("-----", last_line + 5);
  return {at, end == npos ? text.size() : end + 5};
}

Span url_user(std::string_view text, std::size_t at) {
  const std::size_t end = text.find_first_of("@/ \t\n\"", at + 3);
  return end != npos && text[end] == '@' ? Span{at + 3, end} : Span{};
}

// "volumes/token: busy" names a path, and is worth keeping, so a colon counts only straight before a value.
Span named_value(std::string_view text, std::size_t at) {
  const std::string_view before = text.substr(0, at - (at > 0 && text[at - 1] == '"' ? 1 : 0));
  const bool is_prose = text[at] == ':' && before.size() == at && text.substr(at).starts_with(": ");
  if (is_prose && !before.ends_with("password")) return {};
  const bool named =
      std::ranges::any_of(secret_names, [&](std::string_view name) { return before.ends_with(name); });
  return named ? word_from(text, at + 1) : Span{};
}

Span secret_at(std::string_view text, std::size_t at) {
  const std::string_view rest = text.substr(at);
  if (rest.starts_with("-----begin ")) return pem_block(text, at);
  if (rest.starts_with("://")) return url_user(text, at);
  if (rest.starts_with("bearer ")) return word_from(text, at + 7);
  if (rest.starts_with("eyj")) {
    const Span token = word_from(text, at);
    return token.end - token.start >= min_token_size ? token : Span{};
  }
  return rest[0] == '=' || rest[0] == ':' ? named_value(text, at) : Span{};
}

}  // namespace

std::string redact(std::string_view text) {
  const std::string lower = lower_case(text);
  std::string kept;
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size();) {
    const Span secret = secret_at(lower, at);
    if (secret.start >= secret.end) {
      ++at;
      continue;
    }
    kept += cat(text.substr(copied, secret.start - copied), withheld);
    at = copied = secret.end;
  }
  return cat(kept, text.substr(copied));
}

}  // namespace watchdog
