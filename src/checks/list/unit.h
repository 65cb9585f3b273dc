#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/process_id.h"

namespace watchdog {

// A systemd service, as systemd sees it.
struct UnitState {
  std::string load_state;
  std::string active_state;
  std::string sub_state;
  std::string result;
  std::string type;
  std::string kill_mode;
  std::string job;  // The type of its pending job, if it has one.
  ProcessId main;
  bool main_traced = false;       // A debugger is attached.
  bool stop_requested = false;    // Its last run ended because someone stopped it.
  Duration since_start{};         // Since its present or last start began.
  std::uint32_t restarts = 0;     // Automatic ones.
  std::vector<std::string> tied;  // Active units that stop when this one does.
  int other_processes = 0;        // In its cgroup, besides the main one.
  bool frozen = false;            // By `systemctl freeze`.
  bool refuses_restart = false;   // RefuseManualStart= or RefuseManualStop=.
  bool socket_activated = false;
  std::string missing_program;  // The path in its ExecStart=, if nothing is there.
  bool system_stopping = false;
  bool drill = false;  // `drill_service` is keeping its main process stopped.
};

// The transient service in which `runtime-watchdog drill` freezes a daemon. It is PartOf= the daemon's unit.
inline constexpr std::string_view drill_service = "runtime-watchdog-drill.service";

struct UnitProbe {
  static constexpr std::string_view kind = "unit";
  static constexpr Lane lane = Lane::sockets;
  using Reply = UnitState;

  std::string unit;
};

// How often the unit has failed lately, by systemd's own entries in the journal. The unit itself forgets how
// a run ended as soon as the next one starts.
struct UnitFailuresProbe {
  static constexpr std::string_view kind = "unit-failures";
  static constexpr Lane lane = Lane::disks;
  using Reply = std::uint32_t;

  std::string unit;
  Duration within{};
  std::uint32_t max_count = 0;
};

enum class UnitPhase {
  absent,    // Not installed.
  stopped,   // Stopped, stopping or masked, on purpose.
  starting,  // systemd is starting it, or has a job that will.
  running,
  crashed,  // It should run and does not, and systemd is not about to start it.
};

UnitPhase phase_of(const UnitState& unit);

// The transient service in which the watchdog restarts this unit.
std::string restart_service_of(const std::string& unit);

// Why systemd would not start the unit again once its process is gone, as in "is masked". Empty if it would.
std::string why_not_restartable(const UnitState& unit);

}  // namespace watchdog
