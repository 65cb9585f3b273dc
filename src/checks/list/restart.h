#pragma once

#include "checks/list/unit.h"
#include "engine/check.h"

namespace watchdog {

// The restart of a runtime's unit, with what speaks against it: running containers, a shortage, a pending
// job.
ProposedAction propose_runtime_restart(const Context& context, const Runtime& runtime, const UnitState& unit);
// The same for the kubelet of NodeView.
ProposedAction propose_kubelet_restart(const Context& context, const Kubelet& kubelet, const UnitState& unit);

// What would keep that offer from being taken if the daemon froze now, although the policy asks for a
// restart.
std::optional<Gap> find_restart_gap(const Context& context, const Runtime& runtime,
                                    const Result<UnitState>& unit);
std::optional<Gap> find_restart_gap(const Context& context, const Kubelet& kubelet,
                                    const Result<UnitState>& unit);

}  // namespace watchdog
