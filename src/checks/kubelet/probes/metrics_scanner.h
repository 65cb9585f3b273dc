#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace watchdog::kubelet {

// Picks our two values out of the metrics page as it streams by.
class MetricsScanner {
 public:
  bool feed(std::string_view bytes) {
    for (const char letter : bytes) {
      if (letter != '\n') {
        if (line_.size() < longest_line) line_ += letter;
        continue;
      }
      // The page is sorted by name, so this one comes first.
      evented = evented || value_of("kubelet_evented_pleg_connection_success_count ").value_or(0) > 0;
      last_seen = value_of("kubelet_pleg_last_seen_seconds ");
      if (last_seen) return false;
      line_.clear();
    }
    return true;
  }

  bool evented = false;
  std::optional<double> last_seen;

 private:
  static constexpr std::size_t longest_line = 100;

  std::optional<double> value_of(std::string_view prefix) const {
    if (!line_.starts_with(prefix)) return std::nullopt;
    return std::strtod(line_.c_str() + prefix.size(), nullptr);
  }

  std::string line_;
};

}  // namespace watchdog::kubelet
