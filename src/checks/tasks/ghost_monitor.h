#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "checks/list/unit.h"
#include "checks/mounts/jobs.h"
#include "checks/stop_errors.h"
#include "checks/tasks/shim_monitor.h"

namespace watchdog::tasks {

// A listed container or sandbox whose status is missing, late or wrong.
struct Ghost {
  Record record;
  RecordStatus status;
  Streak streak;
  Time seen_at;  // When the last probe of that streak began.
  Time due;
  bool last_probe_failed = false;
  bool was_critical = false;
  std::string rootfs_holder;
  Time unexplained_since;  // The start of the streak, or else the last time that we could name what it waits
                           // for.
};

// Whether its status is silent for no reason that can be named, and no probe has begun past SilentAfterSec.
// An earlier probe does not count, since the lock may have been freed after it.
bool awaits_probe(const Context& context, const Ghost& ghost);

// Asks one runtime for the status of all that it lists, and keeps asking about those that may be ghosts.
class GhostMonitor {
 public:
  GhostMonitor(const std::string& runtime, ShimMonitor& shims);

  void add_suspects(const std::set<std::string>& ids, const Runtime& runtime);
  void advance(Context& context, const Runtime& runtime);
  void report(const Context& context, const Runtime& runtime, Report& report) const;
  std::string error() const;
  bool undecided(const Context& context) const;
  // Whether a ghost that was critical is out of the report only because it cannot be judged at present.
  bool is_in_doubt(const Context& context, const Runtime& runtime) const;

 private:
  struct Diagnosis;

  void follow_containerd(Context& context, const Runtime& runtime);
  void save_exits(Context& context, const Runtime& docker, Duration period);
  void find_rootfs_holders(Context& context, const Runtime& runtime);
  void read_errors(Context& context);
  void start_round(const Context& context, const Runtime& runtime);
  void probe(Context& context, const Runtime& runtime);
  void record(const Context& context, const Record& asked, RecordStatus status);
  bool has_silent_shim(const std::string& id) const;
  bool awaits_its_shim(const Ghost& ghost) const;
  static bool is_confirmed(const Context& context, const Ghost& ghost);
  static bool is_down(const Runtime& runtime);

  ShimMonitor& shims_;
  Probe<StatusProbe> statuses_;
  Probe<ExitProbe> exit_probe_;
  Probe<mounts::HolderSearch> holder_search_;
  StopErrorWatch errors_;
  std::optional<Probe<UnitProbe>> unit_;  // Only while there are candidates.

  std::map<std::string, Record> queue_;
  std::map<std::string, Ghost> candidates_;
  // Docker's error, by id. Such a container may lie there for months, so it is no candidate to keep asking
  // about.
  std::map<std::string, std::string> dead_;
  std::set<std::string> suspects_;
  Time suspects_asked_;
  std::optional<Time> round_started_;
  std::size_t rounds_ = 0;
  int quick_rounds_ = 0;  // How many of the next rounds come early and leave nothing out.

  TaskService task_service_;
  std::optional<ProcessId> containerd_;    // The one under Docker, when it last answered.
  WallTime containerd_since_;              // When that one and Docker first both answered.
  std::map<std::string, TaskExit> exits_;  // Of containers that are still listed as running.
};

}  // namespace watchdog::tasks
