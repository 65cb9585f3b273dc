#include "checks/resources/amounts.h"

#include "base/text.h"

namespace watchdog::resources {

const std::vector<Figure>& all_figures() {
  static const std::vector<Figure> figures = [] {
    std::vector<Figure> list;
    for (const Share& share : all_shares) {
      for (const Resource& resource : all_resources) list.push_back({share, resource});
    }
    return list;
  }();
  return figures;
}

std::string format_amount(const Resource& resource, std::int64_t amount) {
  if (resource.amount == &Amounts::cpu) return cat(amount, "m");
  return resource.amount == &Amounts::pids ? cat(amount) : format_bytes(amount);
}

}  // namespace watchdog::resources
