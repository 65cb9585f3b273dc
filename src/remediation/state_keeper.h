#pragma once

#include "engine/probe.h"
#include "remediation/requests.h"

namespace watchdog {

// The latest of the copies, marked as lost if one could not be read.
State newest_state(const Result<LoadReply>& main, const Result<LoadReply>& spare, Time now, WallTime wall);

// Holds the State, loads it at the start and saves it when it changes.
class StateKeeper {
 public:
  // The number of a change. A save covers every change up to its own.
  using Revision = std::uint64_t;

  void advance(Context& context);

  bool loaded() const { return loaded_; }
  State& state() { return state_; }
  const State& state() const { return state_; }
  Revision changed() { return ++revision_; }

  bool on_disk(Revision revision) const { return on_disk_ >= revision; }
  bool survives_restart(Revision revision) const { return on_disk(revision) || in_spare_ >= revision; }
  bool disk_failed(Revision revision) const { return !on_disk(revision) && disk_tried_ >= revision; }
  // Whether there is no more point in waiting for it.
  bool settled(Revision revision) const { return on_disk(revision) || spare_tried_ >= revision; }
  bool all_settled() const { return settled(revision_); }
  // Why the state folder cannot be read or written; empty if it can.
  const std::string& problem() const { return problem_; }

 private:
  void load(Context& context);
  void read(Context& context);
  void adopt(Context& context, const Result<LoadReply>& main);
  void reconcile(Context& context, const LoadReply& main);
  void save(Context& context);
  void save_spare(Context& context);

  State state_;
  Probe<LoadState> reading_;
  Probe<LoadSpareState> reading_spare_;
  int failed_reads_ = 0;
  std::optional<Result<LoadReply>> spare_;  // Only while loading.
  Time load_deadline_;
  bool loaded_ = false;
  bool unread_ = false;  // We went on without the file, so it must not be overwritten.

  Revision revision_ = 0;
  Revision on_disk_ = 0;
  Revision disk_tried_ = 0;
  Revision in_spare_ = 0;
  Revision spare_tried_ = 0;
  bool saving_ = false;
  bool saving_spare_ = false;
  Time save_started_;
  std::optional<Time> unsaved_since_;
  std::string problem_;
};

}  // namespace watchdog
