#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/tasks/records.h"
#include "core/tasks/shim_sweep.h"

namespace watchdog::tasks {

struct Ghost {
  Record record;
  RecordLook look;
  Streak sightings;
  Time due;
  bool last_look_failed = false;
  std::optional<Time> rootfs_busy_at;
};

// Asks one runtime for the status of what it lists, and keeps asking about those that have none.
class GhostWatch {
 public:
  void advance(Context& context, const CheckPolicy& settings, const Runtime& runtime, ShimSweep& sweep);
  void look_at(const std::set<std::string>& ids, const Runtime& runtime);

  const std::map<std::string, Ghost>& candidates() const { return candidates_; }
  const std::string& error() const { return error_; }
  bool undecided(const Context& context) const;

 private:
  void plan_round(const Context& context, const Runtime& runtime, const ShimSweep& sweep);
  void ask(Context& context, const CheckPolicy& settings, const Runtime& runtime, ShimSweep& sweep);
  void record(const Context& context, const Record& asked, RecordLook look, Time asked_at);

  std::map<std::string, Record> queue_;
  std::map<std::string, Ghost> candidates_;
  std::set<std::string> suspects_;
  std::optional<Time> round_started_;
  Time suspects_asked_;
  std::size_t rounds_ = 0;
  bool asking_ = false;
  std::string error_;
};

// A container that is being removed looks like a ghost for a moment, so even `check` looks twice.
bool is_confirmed(const Context& context, const Ghost& ghost);
// So does one whose shim blocks while it deletes the task, and an earlier look at that shim cannot tell.
bool awaits_its_shim(const Context& context, const ShimSweep& sweep, const Ghost& ghost);
// containerd cannot delete a task whose root file system is busy, and lists it as running until it has.
bool may_wait_for_its_rootfs(const Context& context, const Runtime& runtime, const Ghost& ghost);

}  // namespace watchdog::tasks
