#pragma once

#include "engine/check.h"
#include "engine/state.h"

// Whether repairs brought what they were for.
namespace watchdog {

enum class GoalState {
  reached,
  missed,
  waiting,  // The pod waits for something harmless that a check has named.
  unknown,
};

GoalState goal_state(const Incident& incident, const NodeView& node, const Report& report);
// "pod default/web is gone", or "pod default/web is still there".
std::string describe_goal(const Diagnosis& diagnosis, bool reached);

// Whether the action is meant to end the fault, and not to save evidence or call for help.
bool is_repair(Action action, bool escalation);
// Observe mode's record of the repair that it would have made first; null if there is none.
const ActionRecord* predicted_repair(const Incident& incident);
// Whether a repair of this incident was done, at or after `since`.
bool was_repaired(const Incident& incident, WallTime since = {});
// How often this action has run, in this incident and in those before it on the same subject, since the last
// one that recovered.
int futile_attempts(Action action, const Incident& incident, const State& state, Time now);

}  // namespace watchdog
