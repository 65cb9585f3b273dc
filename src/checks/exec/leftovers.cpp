#include "checks/exec/leftovers.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "checks/exec/canary.h"
#include "checks/exec/keys.h"
#include "checks/exec/reasons.h"
#include "checks/tasks/workload.h"

namespace watchdog::exec {
namespace {

// A node's number of processes moves by this much with its probes and timers alone.
constexpr std::size_t usual_fluctuation = 3;
// A pile to which nothing has been added for so long is a steady number.
constexpr Duration max_pause = 15min;

}  // namespace

void LeftoverWatch::advance(Context& context, const std::set<std::string>& timing_out) {
  if (!scan_.due(context, context.policy.duration(keys::leftover_period))) return;
  const bool raised =
      std::ranges::any_of(piles_, [&](const auto& entry) { return is_piling_up(context, entry.second); });
  const bool in_full = raised || !scan_.reply();
  scan_.start(context, {in_full ? 0 : fewest_processes_ + usual_fluctuation, scanned_at_, timing_out}, 5s,
              [this, timing_out](Context& later, const Result<LeftoverScan>& scan) {
                if (scan) record(later, *scan, timing_out);
              });
}

void LeftoverWatch::record(const Context& context, const LeftoverScan& scan,
                           const std::set<std::string>& timing_out) {
  fewest_processes_ = scan.until ? scan.processes : std::min(fewest_processes_, scan.processes);
  if (!scan.until) return;
  scanned_at_ = *scan.until;
  std::map<std::string, Pile> earlier = std::exchange(piles_, {});
  for (const auto& [id, found] : scan.containers) {
    Pile& pile = piles_[id] = std::move(earlier[id]);
    // Where leftovers end by themselves, about as many go as come.
    const int gone = std::max(0, pile.found.execs + found.added - found.execs);
    if (found.added + gone > 0) pile.growth.update(found.added > 2 * gone, context.now);
    pile.timed_out = pile.timed_out || timing_out.contains(id);
    pile.has_execs = pile.has_execs || pile.timed_out || !found.runc_cpu ||
                     (pile.found.runc_cpu && found.runc_cpu > pile.found.runc_cpu);
    pile.found = found;
  }
  if (piles_.empty()) return;
  // What an [Exec] section leaves behind has a finding of its own.
  for (const Canary& canary : read_canaries(context)) {
    for (const Selected& one : select_containers(canary, context.node)) {
      if (!timing_out.contains(one.container->id)) piles_.erase(one.container->id);
    }
  }
}

bool LeftoverWatch::is_piling_up(const Context& context, const Pile& pile) {
  const Leftovers& found = pile.found;
  return pile.has_execs && pile.growth.count >= context.threshold(2) &&
         found.execs >= context.policy.number(keys::leftover_count) &&
         found.newest - found.oldest >= context.policy.duration(keys::leftover_span) &&
         context.now - found.newest < max_pause;
}

void LeftoverWatch::report(const Context& context, Report& report) const {
  for (const auto& [id, pile] : piles_) {
    if (!is_piling_up(context, pile)) continue;
    const auto runtime = std::ranges::find_if(context.node.runtimes, [&wanted = id](const Runtime& each) {
      return tasks::is_listed(each, wanted);
    });
    if (runtime == context.node.runtimes.end()) continue;
    const Leftovers& found = pile.found;
    const tasks::Workload workload = tasks::identify(*runtime, id);
    Finding finding = make_finding(
        reasons::ExecLeftovers, "leftovers/" + id,
        cat(found.processes, found.zombies == found.processes ? " zombies" : " processes", " of \"",
            found.command, "\" have piled up in ", describe(workload)),
        found.zombies == found.processes
            ? "give the container an init that reaps (shareProcessNamespace, or docker run --init), or use a "
              "probe that starts no child; restarting the container clears them"
            : "give the probe a longer timeout, or make it end its children (exec the last command of a "
              "script); restarting the container clears them");
    attribute(finding, *runtime, workload);
    finding.cause = pile.timed_out
                        ? "its exec probes or health checks time out, and the runtime does not end "
                          "all that they have started"
                        : "its execs, such as probes or health checks, end before their children";
    finding.pid = found.pid;
    finding.since = found.oldest;
    finding.evidence = {cat("they come from ", found.execs, " execs, and ", found.zombies, " are zombies")};
    report.findings.push_back(std::move(finding));
  }
}

}  // namespace watchdog::exec
