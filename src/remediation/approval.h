#pragma once

#include <span>

#include "remediation/gate.h"

namespace watchdog {

// What an operator is shown before allowing a repair.
struct HeldRepair {
  std::string action;                   // Such as "restart docker.service".
  std::string scope;                    // See scope_of().
  std::string why;                      // What holds it.
  std::string harm;                     // What it stops or loses.
  std::vector<std::string> containers;  // The running ones that it may stop, as last listed.
};

// The repair among `steps` that waits only for an operator's consent. Otherwise the error says why there is
// none, and is ErrorKind::unavailable if that may change within moments.
Result<HeldRepair> find_held_repair(std::span<const Step> steps, const Finding& finding,
                                    const Incident& incident, const State& state, const Context& context);

}  // namespace watchdog
