#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "checks/list/unit.h"
#include "checks/tasks/records.h"
#include "checks/tasks/shim_sweep.h"

namespace watchdog::tasks {

struct Ghost {
  Record record;
  RecordLook look;
  Streak sightings;
  Time due;
  bool last_look_failed = false;
  std::string rootfs_holder;
  Time unexplained_since;  // The first sighting, or else the last time that we could name what it waits for.
};

// Asks one runtime for the status of what it lists, and keeps asking about those that have none.
class GhostWatch {
 public:
  void advance(Context& context, const CheckPolicy& settings, const Runtime& runtime, ShimSweep& sweep);
  void look_at(const std::set<std::string>& ids, const Runtime& runtime);

  const std::map<std::string, Ghost>& candidates() const { return candidates_; }
  const std::string& error() const { return error_; }
  const TaskService& task_service() const { return task_service_; }
  const std::optional<UnitState>& unit() const { return unit_; }  // Known only while there are candidates.
  WallTime containerd_since() const { return containerd_since_; }
  std::optional<TaskExit> exit_of(const Ghost& ghost) const;
  bool undecided(const Context& context) const;

 private:
  void follow_containerd(Context& context, const Runtime& runtime, const ShimSweep& sweep);
  void save_exits(Context& context, const Runtime& docker, const ShimSweep& sweep, Duration period);
  void follow_unit(Context& context, const Runtime& runtime);
  void find_rootfs_holders(Context& context, const Runtime& runtime);
  void plan_round(const Context& context, const Runtime& runtime, const ShimSweep& sweep);
  void ask(Context& context, const CheckPolicy& settings, const Runtime& runtime, ShimSweep& sweep);
  void record(const Context& context, const Record& asked, RecordLook look, Time asked_at);

  std::map<std::string, Record> queue_;
  std::map<std::string, Ghost> candidates_;
  std::set<std::string> suspects_;
  std::optional<Time> round_started_;
  Time suspects_asked_;
  std::size_t rounds_ = 0;
  int quick_rounds_ = 0;  // How many of the next rounds come early and leave nothing out.
  bool asking_ = false;
  std::string error_;

  TaskService task_service_;
  std::optional<ProcessId> containerd_;    // The one under Docker, when it last answered.
  WallTime containerd_since_;              // When that one first answered us.
  std::map<std::string, TaskExit> exits_;  // Of containers that are still listed as running.
  std::optional<UnitState> unit_;
  Cadence exit_probe_;
  Cadence unit_probe_;
  Cadence holder_search_;
};

bool is_down(const Runtime& runtime);
// A container that is being removed looks like a ghost for a moment, so even `check` looks twice.
bool is_confirmed(const Context& context, const Ghost& ghost);
// So does one whose shim blocks while it deletes the task, and an earlier look at that shim cannot tell.
bool awaits_its_shim(const Context& context, const ShimSweep& sweep, const Ghost& ghost);

}  // namespace watchdog::tasks
