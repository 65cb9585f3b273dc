#pragma once

#include "remediation/gate.h"

namespace watchdog {

// The first decision that the service would make about a finding, apart from saving evidence.
struct Prediction {
  std::string would;   // A step such as "restart" or "kill"; or "hold", "observe" or "nothing".
  std::string action;  // What the decision is about, such as "restart docker.service". Empty with "nothing".
  std::string cause;   // Why, in words that can follow "because".
  std::string remedy;  // The one change that would let it go ahead; empty if none is needed or known.
  Duration backoff{};  // What is left of the wait since the last restart.
};

// Asks the gate that the service asks. A step that is only not due yet counts as going ahead.
Prediction predict(const Finding& finding, const Policy& policy, const State& state, const NodeView& node,
                   Time now);

// "would restart docker.service", "would hold, because ...", and so on.
std::string describe(const Prediction& prediction);

}  // namespace watchdog
