#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/reporter.h"

namespace watchdog::metrics {

using Labels = std::vector<std::pair<std::string_view, std::string_view>>;

// Writes Prometheus's text format. One malformed or repeated line would lose the whole scrape, so label
// values are escaped, and a series that comes twice is written once.
class Exposition {
 public:
  static constexpr std::size_t max_series_in_family = 1024;

  // These start a family, whose name is given without the common prefix.
  Exposition& family(std::string_view name, std::string_view type, std::string_view help);
  Exposition& gauge(std::string_view name, std::string_view help) { return family(name, "gauge", help); }
  Exposition& counter(std::string_view name, std::string_view help) { return family(name, "counter", help); }

  template <class Number>
  void sample(Number value, const Labels& labels = {}, std::string_view suffix = {}) {
    write_sample(static_cast<double>(value), labels, suffix);
  }

  const std::string& text() const { return text_; }

 private:
  void write_sample(double value, const Labels& labels, std::string_view suffix);

  std::string text_;
  std::string family_;
  std::set<std::string> series_;
};

struct Moment {
  WallTime now;
  WallTime started;
  bool observing = false;
};

// All that the service knows, in Prometheus's text format. No label names a pod, a container or a path.
std::string render(const Overview& overview, const Moment& moment);

}  // namespace watchdog::metrics
