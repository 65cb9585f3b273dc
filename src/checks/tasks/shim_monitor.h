#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checks/lock_waits.h"
#include "checks/tasks/workload.h"
#include "engine/probe.h"

namespace watchdog::tasks {

// On a busy node, the start or end of a container can take this long without being worth a warning.
inline constexpr Duration usual_transition = 30s;
inline constexpr int silences_to_block_a_restart = 2;

struct TrackedShim {
  Shim shim;
  std::string runtime;  // The one that lists its containers.
  std::string daemon;   // The one that reattaches to it when it starts.
  Time started;
  int slot = 0;  // Which tenth of the period is its turn.
  Time due;
  bool in_flight = false;
  std::optional<Time> asked_at;
  ShimStatus status;
  std::optional<Time> status_asked_at;  // When the probe that gave `status` began,
  std::optional<Time> replied_at;       // and when it ended.
  Streak silences;
  Streak misses;  // The silences that nothing explains.
  Streak waits;   // Those that `waits_for` explains.
  std::string waits_for;
  Streak frozen;
  Streak empty;
  Streak unwanted;            // It is silent, and the kubelet no longer has its pod.
  bool always_empty = false;  // No probe has found a task in it.
  bool blocked = false;       // It is silent, and its runc has been running for all of that time.

  bool is_silent() const { return status.answer == ShimAnswer::silent; }
};

ProcessScanRequest scan_request(const NodeView& node);

// Finds the node's shims, OCI runtime calls and CNI plugins in /proc, and probes each shim on its own socket.
class ShimMonitor {
 public:
  void advance(Context& context);
  // Probes the shims of these tasks out of turn, but no more than once in each timeout.
  void probe_soon(const Context& context, const std::set<std::string>& ids);
  void probe_all(Time now);
  void rescan_soon() { rescan_wanted_ = true; }
  void rescan_now() { scan_.hurry(); }

  const std::map<int, TrackedShim>& by_pid() const { return shims_; }
  const TrackedShim* find_by_pid(int pid) const;
  const TrackedShim* find_by_task(std::string_view id) const;
  const std::vector<OciCall>& oci_calls() const { return oci_calls_; }
  const std::vector<CniCall>& cni_calls() const { return cni_calls_; }
  const LockWatch& locks() const { return locks_; }
  std::optional<Time> scanned_at() const { return scan_.answered_at(); }
  std::string error() const;

  // Whether this `create` or `start` follows one for the same container that timed out.
  bool is_retry(const Context& context, const OciCall& call) const;
  // Whether most of this runtime's tasks were stuck until a moment ago.
  bool had_common_cause(const std::string& runtime) const { return common_causes_.contains(runtime); }
  bool all_probed_since(Time time) const;
  // Whether a shim of this daemon, which has been failing since then, may yet turn out to be stuck.
  bool is_pending(const Context& context, const std::string& daemon, Time since) const;
  // Whether a shim has not been probed yet, or needs more probes to be a finding or none.
  bool undecided(const Context& context) const;

 private:
  Duration scan_interval(const Context& context) const;
  void watch_locks(Context& context);
  void track_common_causes(const Context& context);
  void start_scan(Context& context);
  void adopt(const Context& context, ProcessScan scan);
  std::string history_key(const NodeView& node, const OciCall& call) const;
  void probe(Context& context, Duration timeout, const std::vector<TrackedShim*>& batch);
  void record(const Context& context, TrackedShim& tracked, ShimStatus status);
  Time next_probe(const Context& context, const TrackedShim& tracked) const;

  Probe<ProcessScanRequest> scan_{"node"};
  bool rescan_wanted_ = false;
  std::map<int, TrackedShim> shims_;
  std::vector<OciCall> oci_calls_;
  std::vector<CniCall> cni_calls_;
  LockWatch locks_{"tasks"};
  TimeoutHistory start_timeouts_;
  std::map<std::string, Time> common_causes_;  // When each was last reported, by runtime.
  std::string probe_error_;                    // Of the batch that ended last.
  int next_slot_ = 0;
};

// ShimUnresponsive and OciRuntimeHung: one finding for each stuck process, or one for all if most are stuck.
void report_stuck_tasks(const Context& context, const ShimMonitor& shims, Report& report);
void report_frozen_and_leaked(const Context& context, const ShimMonitor& shims, Report& report);
// Tells the list check which shims would block a daemon's start.
void publish_stuck_shims(Context& context, const ShimMonitor& shims);

}  // namespace watchdog::tasks
