#include "engine/repairs.h"

#include "base/text.h"
#include "engine/keys.h"

namespace watchdog {

ProposedAction propose_dump(const DumpRequest& request) {
  return {.action = Action::dump, .job = make_job(request, cat(request.process.pid), 1s)};
}

Job without_signal(Job dump) {
  dump.request = wire::encode(DumpRequest{wire::decode<DumpRequest>(dump.request).value_or({}).process});
  return dump;
}

ProposedAction propose_kill(ProcessId process) {
  return {.action = Action::kill, .job = make_job(KillRequest{process}, cat(process.pid), 10s)};
}

ProposedAction propose_restart(const Policy& policy, const std::string& unit, ProcessId main,
                               std::vector<ProcessId> kill_first, ContainerdFolders containerd) {
  const Duration grace = std::min<Duration>(policy.duration(keys::term_grace), 10min);
  const Duration stopped_grace =
      grace > Duration(keys::term_grace.number) ? grace : std::min<Duration>(grace, 750ms);
  const RestartRequest request{unit,         main, grace, std::move(kill_first), std::move(containerd),
                               stopped_grace};
  return {.action = Action::restart, .job = make_job(request, unit, grace + 20s), .unit = unit};
}

void hold_for_shortage(const NodeView& node, const std::string& daemon, ProposedAction& proposal) {
  const auto shortage = node.shortages.find(daemon);
  if (shortage == node.shortages.end()) return;
  // With no text, the first look at the daemon is still under way.
  if (shortage->second.empty()) proposal.due = false;
  proposal.hold = shortage->second;
}

}  // namespace watchdog
