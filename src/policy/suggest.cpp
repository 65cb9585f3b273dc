#include "policy/suggest.h"

#include <algorithm>

#include "base/text.h"

namespace watchdog {
namespace {

constexpr std::size_t longest_name = 80;

// Lower case without separators, so that failure_threshold is FailureThreshold.
std::string skeleton(std::string_view name) {
  std::string letters = lower_case(name.substr(0, longest_name));
  std::erase_if(letters, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return letters;
}

// Swapping two neighbours counts as one edit.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min(
          {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::optional<std::string_view> closest(std::string_view typed,
                                        const std::vector<std::string_view>& candidates) {
  const std::string wanted = skeleton(typed);
  std::optional<std::string_view> best;
  std::size_t best_distance = longest_name;
  for (const std::string_view candidate : candidates) {
    const std::string name = skeleton(candidate);
    const std::size_t distance = edit_distance(wanted, name);
    const bool is_part =
        std::min(wanted.size(), name.size()) >= 4 && (contains(name, wanted) || wanted.starts_with(name));
    if ((distance <= std::max<std::size_t>(1, wanted.size() / 3) || is_part) && distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string alternatives(const std::vector<std::string_view>& candidates) {
  std::string text;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (i > 0) text += i + 1 == candidates.size() ? " or " : ", ";
    text += candidates[i];
  }
  return text;
}

std::string suggest(std::string_view typed, const std::vector<std::string_view>& candidates) {
  if (const auto match = closest(typed, candidates)) return cat("did you mean ", *match, "?");
  return cat("write ", alternatives(candidates));
}

std::string excerpt(std::string_view typed) {
  return printable(shorten(typed, longest_name));
}

}  // namespace watchdog
