#include <algorithm>

#include "base/text.h"
#include "core/tasks/findings.h"

namespace watchdog::tasks {
namespace {

constexpr std::size_t ghosts_named = 10;

// A stuck shim or runc leaves the daemon's view of its containers behind, and is the finding itself.
bool is_explained(const Context& context, const ShimSweep& sweep, const Ghost& ghost) {
  if (ghost.look.state == RecordState::no_status) return false;
  const std::string& id = ghost.record.id;
  if (std::ranges::count(sweep.oci_calls(), id, &OciCall::container) > 0) return true;
  const WatchedShim* watched = sweep.find_by_task(id);
  return watched != nullptr &&
         (watched->look.answer == ShimAnswer::silent || (context.once && watched->asking));
}

// Removal stops whatever still runs, and a missing status does not show that nothing does.
bool may_still_run(const Runtime& runtime, const ShimSweep& sweep, const Ghost& ghost,
                   const Workload& workload) {
  if (ghost.record.sandbox) {
    return workload.running ||
           std::ranges::any_of(runtime.inventory.containers, [&](const Container& container) {
             return container.sandbox_id == workload.id && container.state != ContainerState::exited;
           });
  }
  if (const WatchedShim* watched = sweep.find_by_task(workload.id)) {
    const Task& task = *std::ranges::find(watched->shim.tasks, workload.id, &Task::id);
    return task.alive || watched->shim.sandboxed;
  }
  // The census leaves out shims that it cannot vouch for, so finding none proves nothing.
  const Container* container = find_container(runtime, workload.id);
  const bool unknown = container != nullptr && container->state == ContainerState::unknown;
  return (workload.running || unknown) && ghost.look.state == RecordState::no_status;
}

std::string symptom(const Ghost& ghost) {
  switch (ghost.look.state) {
    case RecordState::no_process:
      return "is listed as running, but its process is gone";
    case RecordState::silent:
      return "is listed, but requests for its status get no answer";
    default:
      return "is listed, but has no status";
  }
}

Finding ghost_finding(const Runtime& runtime, const ShimSweep& sweep, const Ghost& ghost) {
  const Workload workload = identify(runtime, ghost.record.id);
  Finding finding = make_finding(
      Reason::GhostContainer, cat("record/", workload.id), cat(describe(workload), ' ', symptom(ghost)),
      cat("remove it; if that fails, restart ", runtime.name, ", which builds its list anew"));
  attribute(finding, runtime, workload);
  finding.cause = ghost.look.detail;
  finding.since = ghost.sightings.since;
  if (ghost.look.state == RecordState::silent) {
    finding.remedy =
        cat("dump the goroutines of ", runtime.name, " to see what holds its lock, then restart it");
    return finding;
  }
  const RemoveRequest request{runtime.endpoint, runtime.process, ghost.record, ghost.look.state};
  Offer remove{.action = Action::remove, .job = make_job(request, workload.id, 20s)};
  remove.due = runtime.health == Health::answering && sweep.counted_at() >= ghost.sightings.since &&
               !ghost.last_look_failed;
  remove.risky = is_risky(runtime, workload.sandboxed);
  if (may_still_run(runtime, sweep, ghost, workload))
    remove.disruptive = cat(describe(workload), " may still run");
  finding.offers = {std::move(remove)};
  return finding;
}

Finding common_cause(const Runtime& runtime, const ShimSweep& sweep, const std::vector<const Ghost*>& ghosts,
                     std::size_t listed) {
  Finding finding = make_finding(
      Reason::GhostContainer, cat("records/", runtime.name),
      cat(ghosts.size(), " of the ", listed, " entries that ", runtime.name,
          " lists have no status or no process"),
      cat("look at the log and the database of ", runtime.name, "; a restart builds its list anew"));
  finding.runtime = runtime.name;
  finding.cause = ghosts[0]->look.detail;
  for (std::size_t index = 0; index < std::min(ghosts.size(), ghosts_named); ++index) {
    finding.evidence.push_back(ghost_finding(runtime, sweep, *ghosts[index]).message);
  }
  finding.escalate_now = "most of the list is wrong at once, so removing entries one by one would not help";
  finding.offers = {{.action = Action::remove, .hold = finding.escalate_now}};
  return finding;
}

}  // namespace

void report_ghosts(const Context& context, const Runtime& runtime, const GhostWatch& ghosts,
                   const ShimSweep& sweep, Report& report) {
  std::vector<const Ghost*> all;
  std::vector<const Ghost*> confirmed;
  for (const auto& [id, ghost] : ghosts.candidates()) {
    const bool still_listed = find_container(runtime, id) != nullptr || find_sandbox(runtime, id) != nullptr;
    if (!still_listed || is_explained(context, sweep, ghost)) continue;
    all.push_back(&ghost);
    if (may_wait_for_its_rootfs(context, runtime, ghost)) continue;
    if (is_confirmed(context, ghost) && !awaits_its_shim(context, sweep, ghost)) confirmed.push_back(&ghost);
  }
  if (confirmed.empty()) return;
  const std::size_t listed = runtime.inventory.containers.size() + runtime.inventory.sandboxes.size();
  const auto running = std::ranges::count_if(all, [](const Ghost* ghost) { return ghost->record.running; });
  // A few that have ended are no pattern, however small the node.
  if ((running > 1 || all.size() > ghosts_named) &&
      is_most(context.policy, all.size(), runtime.inventory.containers.size())) {
    report.findings.push_back(common_cause(runtime, sweep, all, std::max(listed, all.size())));
    return;
  }
  for (const Ghost* ghost : confirmed) report.findings.push_back(ghost_finding(runtime, sweep, *ghost));
}

}  // namespace watchdog::tasks
