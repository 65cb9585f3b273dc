#pragma once

#include <map>

#include "checks/list/unit.h"
#include "engine/check.h"

namespace watchdog::exec {

// Offers a runtime's restart for ExecTimeout, and only if the policy names that action.
class Restarts {
 public:
  // Keeps the state of the runtime's unit fresh while its checks time out.
  void follow(Context& context, const Runtime& runtime, bool timing_out);
  void proposal(const Context& context, const Runtime& runtime, Finding& finding) const;

 private:
  struct Unit {
    Cadence cadence;
    std::optional<UnitState> state;
  };

  std::map<std::string, Unit> units_;
};

}  // namespace watchdog::exec
