#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "checks/tasks/processes.h"
#include "checks/tasks/workload.h"
#include "engine/check.h"

namespace watchdog::tasks {

// How often in a row something has been seen, and since when.
struct Streak {
  int count = 0;
  Time since;

  void note(bool seen, Time now) {
    if (count == 0) since = now;
    count = seen ? count + 1 : 0;
  }
};

struct WatchedShim {
  Shim shim;
  std::string runtime;  // The one that lists its containers.
  std::string daemon;   // The one that reattaches to it when it starts.
  Time started;
  int slot = 0;
  Time due;
  bool asking = false;
  std::optional<Time> asked_at;
  std::optional<Time> looked_at;
  std::optional<Time> look_began;
  ShimLook look;
  Streak silences;
  Streak misses;  // The silences that nothing explains.
  Streak waits;   // Those that `waits_for` explains.
  std::string waits_for;
  Streak frozen;
  Streak empty;
  Streak unwanted;  // It is silent, and the kubelet no longer has its pod.
  bool empty_at_first_sight = false;
  bool blocked = false;  // It is silent, and its runc has been running for all of that time.
};

// Knows the node's shims and their helpers from /proc, and asks each shim in turn on its own socket.
class ShimSweep {
 public:
  void advance(Context& context, const CheckPolicy& settings);
  void look_at(const std::set<std::string>& ids, Time now, const CheckPolicy& settings);
  // Takes a census and asks every shim, without delay.
  void start_over(Time now);
  void hurry_census() { census_wanted_ = true; }

  const std::map<int, WatchedShim>& shims() const { return shims_; }  // By pid.
  const std::vector<OciCall>& oci_calls() const { return oci_calls_; }
  const std::vector<CniCall>& cni_calls() const { return cni_calls_; }
  std::optional<Time> counted_at() const { return counted_at_; }  // When the last good census began.
  std::string error() const { return census_error_.empty() ? probe_error_ : census_error_; }

  // Whether this `create` or `start` follows one for the same container that timed out.
  bool is_retry(const Context& context, const OciCall& call) const;
  bool has_looked_since(Time time) const;
  // Whether a shim of this daemon, which has been failing since then, may yet turn out to be stuck.
  bool is_pending(const Context& context, const std::string& daemon, Time since) const;
  // Whether a look is under way, or something has been seen that needs more looks to be a finding.
  bool undecided(const CheckPolicy& settings) const;
  std::set<std::string> living_tasks() const;
  const WatchedShim* find_by_task(std::string_view id) const;

 private:
  std::string history_key(const NodeView& node, const OciCall& call) const;
  void look_at_all(Time now);
  void take_census(Context& context, const CheckPolicy& settings);
  void adopt(Context& context, Census census);
  void plan_census(const Context& context, const CheckPolicy& settings, Time started);
  void ask(Context& context, Duration patience, const std::vector<WatchedShim*>& batch);
  void record(const Context& context, WatchedShim& watched, ShimLook look);
  void plan_look(const Context& context, WatchedShim& watched);

  std::map<int, WatchedShim> shims_;
  std::vector<OciCall> oci_calls_;
  std::vector<CniCall> cni_calls_;
  TimeoutHistory start_timeouts_;
  bool counting_ = false;
  bool census_wanted_ = false;
  Time census_due_;
  Time census_started_;
  Time census_outdated_;  // One that began earlier has to be taken again.
  std::optional<Time> counted_at_;
  std::string census_error_;
  std::string probe_error_;
  int next_slot_ = 0;
};

// On a busy node, the start or end of a container can take this long without being worth a word.
inline constexpr Duration usual_transition = 30s;
// A shim that was seen without a container once may merely be about to exit.
inline constexpr int looks_to_confirm_empty = 2;
inline constexpr int silences_to_block_a_restart = 2;

}  // namespace watchdog::tasks
