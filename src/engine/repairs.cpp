#include "engine/repairs.h"

#include "base/text.h"
#include "engine/keys.h"

namespace watchdog {

Offer offer_dump(const DumpRequest& request) {
  return {.action = Action::dump, .job = make_job(request, cat(request.process.pid), 1s)};
}

Offer offer_kill(ProcessId process) {
  return {.action = Action::kill, .job = make_job(KillRequest{process}, cat(process.pid), 10s)};
}

Offer offer_restart(const Policy& policy, const std::string& unit, ProcessId main,
                    std::vector<ProcessId> kill_first) {
  const Duration grace = std::min<Duration>(policy.duration(keys::term_grace), 10min);
  return {.action = Action::restart,
          .job = make_job(RestartRequest{unit, main, grace, std::move(kill_first)}, unit, grace + 20s),
          .unit = unit};
}

void hold_for_shortage(const NodeView& node, const std::string& daemon, Offer& offer) {
  const auto shortage = node.shortages.find(daemon);
  if (shortage == node.shortages.end()) return;
  // With no text, the first look at the daemon is still under way.
  if (shortage->second.empty()) offer.due = false;
  offer.hold = shortage->second;
}

}  // namespace watchdog
