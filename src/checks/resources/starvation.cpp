#include "checks/resources/starvation.h"

#include <algorithm>

#include "base/text.h"
#include "checks/resources/keys.h"
#include "checks/resources/reasons.h"
#include "checks/resources/usage.h"

namespace watchdog::resources {
namespace {

std::string_view name_of(Bottleneck bottleneck) {
  return bottleneck == Bottleneck::cpu ? "CPU" : bottleneck == Bottleneck::memory ? "memory" : "I/O";
}

int cpu_wait(const Waits& waits, const Policy& policy) {
  // One that spins in a loop also queues for CPU on a busy node, yet more of it would not help.
  if (waits.millicores >= policy.number(keys::ample_cpu)) return 0;
  return std::max(waits.denied_cpu, waits.throttled ? waits.runnable - waits.millicores / 10 : 0);
}

// PSI covers the whole cgroup, so it counts only as far as the daemon's own threads were held up.
int memory_wait(const Waits& waits) {
  const int held_up = std::min(100, waits.blocked + waits.runnable);
  return std::max({waits.blocked_on_memory, std::min(held_up, waits.memory_pressure.value_or(0)),
                   waits.thrashing ? held_up : 0});
}

int io_wait(const Waits& waits) {
  // The whole node's PSI, since a wait for the journal shows only in the cgroup of the thread that writes it.
  if (waits.io_stands_still && waits.node_io_pressure == 0 && waits.io_pressure.value_or(0) == 0) return 0;
  return std::max(waits.blocked_on_io, std::min(waits.blocked, waits.io_pressure.value_or(0)));
}

std::string name_of(const Consumer& consumer, const NodeView& node) {
  for (const Runtime& runtime : node.runtimes) {
    for (const Container& container : runtime.inventory.containers) {
      if (!consumer.pod_uid.empty() && container.pod_uid == consumer.pod_uid) return "pod " + container.pod;
      if (container.id == consumer.container) return "container " + container.name;
    }
  }
  if (!consumer.pod_uid.empty()) return "pod " + consumer.pod_uid;
  return consumer.container.empty() ? consumer.name : "container " + consumer.container.substr(0, 12);
}

}  // namespace

std::optional<Starvation> judge_waits(const Waits& waits, const Policy& policy) {
  if (waits.stopped) return std::nullopt;
  // Memory comes first, since a lack of it shows as I/O too.
  for (const auto& [bottleneck, percent] : {std::pair{Bottleneck::memory, memory_wait(waits)},
                                            {Bottleneck::cpu, cpu_wait(waits, policy)},
                                            {Bottleneck::io, io_wait(waits)}}) {
    if (percent >= policy.number(keys::starved_percent)) return Starvation{bottleneck, percent, waits};
  }
  return std::nullopt;
}

std::string describe(const Daemon& daemon, const Starvation& starvation) {
  return cat(daemon.name, " waits for ", name_of(starvation.bottleneck), " ", starvation.percent,
             "% of the time");
}

const std::string& binding_limit(const Starvation& starvation) {
  const Waits& waits = starvation.waits;
  return starvation.bottleneck == Bottleneck::cpu      ? waits.cpu_limit
         : starvation.bottleneck == Bottleneck::memory ? waits.memory_limit
                                                       : waits.io_limit;
}

std::string describe(const std::vector<Consumer>& consumers, Bottleneck bottleneck, const NodeView& node) {
  std::vector<std::string> parts;
  for (const Consumer& consumer : consumers) {
    const std::string amount =
        bottleneck == Bottleneck::cpu ? cat(consumer.amount, "m") : format_bytes(consumer.amount);
    parts.push_back(cat(name_of(consumer, node), " ", amount, bottleneck == Bottleneck::io ? "/s" : ""));
  }
  return join(parts, ", ");
}

Finding starved_finding(const Daemon& daemon, const Starvation& starvation, const std::string& consumers) {
  Finding finding =
      make_finding(reasons::DaemonStarved, "starved/" + daemon.name, describe(daemon, starvation),
                   cat("give it more ", name_of(starvation.bottleneck),
                       " or limit the top consumers, since a restart cannot help; `runtime-watchdog "
                       "reserve` says what to reserve"));
  if (daemon.name != kubelet_name) finding.runtime = daemon.name;
  finding.unit = daemon.unit;
  finding.pid = daemon.process.pid;
  finding.cause = binding_limit(starvation);
  if (!consumers.empty()) finding.cause += "; top consumers: " + consumers;

  const Waits& waits = starvation.waits;
  finding.evidence.push_back(cat("it got ", waits.millicores, "m of CPU; a thread was runnable ",
                                 waits.runnable, "% of the time, and blocked ", waits.blocked, "%"));
  if (waits.cpu_pressure) {
    finding.evidence.push_back(cat("PSI of its cgroup: cpu ", *waits.cpu_pressure, "%, memory ",
                                   waits.memory_pressure.value_or(0), "%, io ", waits.io_pressure.value_or(0),
                                   "%"));
  }
  return finding;
}

}  // namespace watchdog::resources
