#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace watchdog::metrics {

using Labels = std::vector<std::pair<std::string_view, std::string_view>>;

// Writes Prometheus's text format. One malformed or repeated line would lose the whole scrape, so label
// values are escaped, and a series that comes twice is written once.
class Exposition {
 public:
  static constexpr std::size_t max_series_in_family = 1024;

  // These start a family, whose name is given without the common prefix.
  Exposition& gauge(std::string_view name, std::string_view help) { return family(name, "gauge", help); }
  Exposition& counter(std::string_view name, std::string_view help) { return family(name, "counter", help); }
  Exposition& histogram(std::string_view name, std::string_view help) {
    return family(name, "histogram", help);
  }

  template <class Number>
  void sample(Number value, const Labels& labels = {}, std::string_view suffix = {}) {
    write_sample(static_cast<double>(value), labels, suffix);
  }

  const std::string& text() const { return text_; }

 private:
  Exposition& family(std::string_view name, std::string_view type, std::string_view help);
  void write_sample(double value, const Labels& labels, std::string_view suffix);

  std::string text_;
  std::string family_;
  std::set<std::string> series_;
};

std::string format_sample(double value);

}  // namespace watchdog::metrics
