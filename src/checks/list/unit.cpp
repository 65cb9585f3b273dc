#include "checks/list/unit.h"

namespace watchdog {

UnitPhase phase_of(const UnitState& unit) {
  const bool up =
      unit.active_state == "active" || unit.active_state == "reloading" || unit.active_state == "refreshing";
  if (unit.load_state == "not-found" && !up) return UnitPhase::absent;
  if (unit.job == "stop" || unit.system_stopping) return UnitPhase::stopped;
  if (unit.job == "start" || unit.job == "restart" || unit.active_state == "activating")
    return UnitPhase::starting;
  if (up) return UnitPhase::running;
  // With no job, it is on its way down by itself, and systemd has yet to decide what follows.
  if (unit.active_state == "deactivating") return UnitPhase::starting;
  // A job ended while the unit was read, so its state may be that of a moment ago.
  if (unit.job == "unknown" && !unit.stop_requested) return UnitPhase::starting;
  const bool on_purpose = unit.active_state != "failed" || unit.stop_requested || unit.load_state == "masked";
  return on_purpose ? UnitPhase::stopped : UnitPhase::crashed;
}

std::string restart_service_of(const std::string& unit) {
  return "runtime-watchdog-restart-" + unit;
}

std::string why_not_restartable(const UnitState& unit) {
  if (unit.load_state == "masked") return "is masked";
  if (unit.load_state != "loaded") return "has LoadState=" + unit.load_state;
  if (!unit.missing_program.empty()) return "runs " + unit.missing_program + ", which is missing";
  if (unit.frozen) return "is frozen by `systemctl freeze`";
  return unit.refuses_restart ? "has RefuseManualStart= or RefuseManualStop=" : "";
}

}  // namespace watchdog
