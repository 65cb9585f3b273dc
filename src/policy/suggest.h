#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace watchdog {

// The candidate that `typed` is most likely a slip for, if any is close.
std::optional<std::string_view> closest(std::string_view typed,
                                        const std::vector<std::string_view>& candidates);

// "a, b or c"
std::string alternatives(const std::vector<std::string_view>& candidates);

// "did you mean b?", or else "write a, b or c".
std::string suggest(std::string_view typed, const std::vector<std::string_view>& candidates);

// What somebody typed, made short and safe for a message.
std::string excerpt(std::string_view typed);

}  // namespace watchdog
