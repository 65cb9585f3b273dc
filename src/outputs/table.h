#pragma once

#include <string>
#include <vector>

namespace watchdog {

// Text in aligned columns. Every cell is made printable, and words such as "critical" get their colour.
class Table {
 public:
  explicit Table(bool colour) : colour_(colour) {}

  void add(const std::vector<std::string>& cells);
  bool empty() const { return rows_.empty(); }
  std::string text() const;

 private:
  bool colour_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace watchdog
