#include "engine/state.h"

namespace watchdog {

std::string_view name_of(Goal goal) {
  return goal_names.at(static_cast<std::size_t>(goal));
}

std::string_view name_of(Outcome outcome) {
  return outcome_names.at(static_cast<std::size_t>(outcome));
}

std::string_view name_of(ActionResult result) {
  return result_names.at(static_cast<std::size_t>(result));
}

}  // namespace watchdog
