#pragma once

#include "checks/list/unit.h"
#include "engine/check.h"

// What the parts of the kubelet check share, and what other checks and commands ask of it.
namespace watchdog::kubelet {

// The critical finding that says why the kubelet does no work, or hears of none.
const Finding* find_kubelet_outage(const Context& context);

// Why the kubelet gets no answer from its runtime; empty if it does.
std::string find_runtime_trouble(const Context& context);

// Adds the dump and the restart to a finding about the kubelet. The reference is to the restart.
ProposedAction& propose_repairs(const Context& context, const Kubelet& kubelet, const UnitState& unit,
                                Finding& finding);

// The finding that the kubelet would get if it froze now.
Finding frozen_finding(const Context& context, const Kubelet& kubelet, const UnitState& unit);

}  // namespace watchdog::kubelet
