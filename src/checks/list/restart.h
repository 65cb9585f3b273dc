#pragma once

#include "checks/list/unit.h"
#include "engine/check.h"

namespace watchdog {

// What speaks against a restart, and what the operator can do about it. Nothing does if `why` is empty.
struct Obstacle {
  std::string why;
  std::string remedy;
};

// Why no restart can even be proposed for the unit `name` of a runtime. For the kubelet, `runtime` is empty.
Obstacle why_unit_is_unknown(const std::string& runtime, const std::string& name,
                             const Result<UnitState>& unit);

// The restart of a runtime's unit, with what speaks against it: running containers, a shortage, a pending
// job.
ProposedAction propose_runtime_restart(const Context& context, const Runtime& runtime, const UnitState& unit);
// The same for the kubelet of NodeView.
ProposedAction propose_kubelet_restart(const Context& context, const Kubelet& kubelet, const UnitState& unit);

// What would keep that proposal from being taken if the daemon froze now, although the policy asks for a
// restart.
std::optional<Gap> find_restart_gap(const Context& context, const Runtime& runtime,
                                    const Result<UnitState>& unit);
std::optional<Gap> find_restart_gap(const Context& context, const Kubelet& kubelet,
                                    const Result<UnitState>& unit);

// Before 24.0.8, dockerd removes every `--rm` container when it starts, even a running one with live-restore.
// True also for a version that is not known.
bool start_removes_containers(std::string_view docker_version);

}  // namespace watchdog
