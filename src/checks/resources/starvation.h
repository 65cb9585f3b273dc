#pragma once

#include "checks/resources/requests.h"
#include "engine/finding.h"
#include "engine/node_view.h"
#include "engine/policy.h"

namespace watchdog::resources {

struct Starvation {
  Bottleneck bottleneck = Bottleneck::cpu;
  int percent = 0;  // Of its time.
  Waits waits;
};

// Goes by the daemon's own threads. A busy node or a busy cgroup alone is no starvation.
std::optional<Starvation> judge_waits(const Waits& waits, const Policy& policy);

// "containerd waits for CPU 98% of the time", and what binds.
std::string describe(const Daemon& daemon, const Starvation& starvation);
const std::string& binding_limit(const Starvation& starvation);

// "pod default/web 1900m, backup.service 80m"
std::string describe(const std::vector<Consumer>& consumers, Bottleneck bottleneck, const NodeView& node);

Finding starved_finding(const Daemon& daemon, const Starvation& starvation, const std::string& consumers);

}  // namespace watchdog::resources
