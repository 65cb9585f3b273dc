#include "core/state.h"

#include <array>

namespace watchdog {

std::string_view name_of(Goal goal) {
  constexpr std::array names{"none", "pod-ends", "pod-starts", "container-runs"};
  return names.at(static_cast<std::size_t>(goal));
}

std::string_view name_of(Outcome outcome) {
  constexpr std::array names{"open", "recovered", "cleared", "escalated"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::string_view name_of(ActionResult result) {
  constexpr std::array names{"done", "failed", "held", "observed"};
  return names.at(static_cast<std::size_t>(result));
}

}  // namespace watchdog
