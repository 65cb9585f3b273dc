#pragma once

#include <string>
#include <string_view>

namespace watchdog {

inline constexpr std::string_view withheld = "[withheld]";

// Withholds what looks like a credential: PEM blocks, JSON web tokens, passwords in URLs, and the value after
// a name such as password= or token:.
std::string redact(std::string_view text);

}  // namespace watchdog
