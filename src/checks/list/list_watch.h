#pragma once

#include <deque>

#include "checks/list/liveness.h"
#include "checks/list/progress.h"
#include "checks/list/requests.h"

namespace watchdog::list {

// Probes one runtime in rounds. A round reads the daemon's unit, unless all was well last time, and then asks
// for the list. Its result moves the runtime to a Health, and only enter() does that:
//
//   answering  a list was answered, even one of an earlier round
//   failing    the list failed or timed out, or systemd has given up on the unit
//   starting   the unit is activating or has a job, or a new process has yet to give its first answer
//   stopped    the unit was stopped on purpose, or is not installed
//   unknown    the probe could not run, or the process changed under it
class ListWatch {
 public:
  // `rediscover` is called when something has happened that calls for a full scan of the node.
  ListWatch(std::string runtime, std::function<void()> rediscover);

  void advance(Context& context, Runtime& runtime);
  // `discovered_at` is when the last full scan began.
  void report(const Context& context, const Runtime& runtime, std::optional<Time> discovered_at,
              Report& report) const;
  const std::optional<UnitState>& unit() const { return daemon_.unit; }
  bool settled() const {
    return round_began_ && !in_round() && !info_.running() && !auto_remove_.running() && !journal_.running();
  }

 private:
  using Call = HealthCall<ListProbe>::Call;
  // How far the daemon's present process has come.
  enum class Startup { silent, says_initializing, has_answered };

  // list_watch.cpp
  void enter(const Context& context, Runtime& runtime, Health health, std::string detail);
  void on_unit(Context& context, Runtime& runtime, Result<UnitState>& unit);
  void on_new_process(Runtime& runtime, bool is_running);
  void on_list(Context& context, Runtime& runtime, Result<ListReply>& reply, Call call);
  void on_answer(Context& context, Runtime& runtime, Duration latency);
  void on_miss(Context& context, Runtime& runtime, const Error& error, Time began);
  void start_list(Context& context, const Runtime& runtime, bool guarded);
  void follow_silence(Context& context, const Runtime& runtime);
  void ping_until(Context& context, const Endpoint& endpoint, Time began, Duration limit);
  bool is_dead(const Context& context, const Runtime& runtime) const;
  std::string describe_deadlock(const Context& context, const Runtime& runtime) const;
  void read_docker_info(Context& context, const Runtime& runtime);
  void count_auto_remove(Context& context, Runtime& runtime);
  void count_crashes(Context& context, const std::string& name, const UnitState& unit);
  void track_slowness(const Context& context, bool passed);
  bool is_within_start_allowance(const Context& context, const Runtime& runtime) const;
  bool in_round() const { return unit_.running() || list_.running(); }

  // findings.cpp
  std::optional<Finding> find_outage(const Context& context, const Runtime& runtime) const;
  Finding streak_finding(const Context& context, const Runtime& runtime) const;
  bool is_explained_from_below(const Context& context, const Runtime& runtime) const;
  void propose_repairs(const Context& context, const Runtime& runtime, std::optional<Time> discovered_at,
                       Finding& finding) const;
  void add_other_findings(const Context& context, const Runtime& runtime, Report& report) const;

  std::string name_;
  std::function<void()> rediscover_;
  HealthCall<ListProbe> list_;
  Probe<UnitProbe> unit_{name_};
  Probe<UnitProbe> ping_guard_{name_};
  Probe<PingProbe> ping_{name_};
  Probe<UnitFailuresProbe> journal_{name_};
  Probe<DockerInfoProbe> info_{name_};
  Probe<AutoRemoveProbe> auto_remove_{name_};
  ProgressWatch progress_{name_};
  std::optional<Time> round_began_;
  // When the last list began that was pinged for being late, the last whose ping was answered, and the last
  // whose ping was not.
  std::optional<Time> late_list_;
  std::optional<Time> slow_list_;
  std::optional<Time> silent_list_;

  Liveness daemon_;
  std::string detail_;  // Why it is not being judged: it is stopped, starting, or could not be probed.
  std::optional<Time> starting_since_;
  std::vector<Time> crashes_;  // Recent exits that nobody asked for.
  Time unit_read_at_;
  // The last outage. It is still reported, through a restart too, until answers prove the recovery.
  std::optional<Finding> outage_;
  int answers_ = 0;  // Since that outage.

  // About the daemon's present process.
  Startup startup_ = Startup::silent;
  std::optional<Time> started_at_;
  std::optional<std::uint64_t> digest_;
  std::optional<Duration> latency_;
  std::deque<bool> recent_passes_;
  std::string slowness_;
  std::int64_t list_bytes_ = 0;
  bool list_too_large_ = false;
};

// The runtime under this one, if that one's trouble explains a miss here.
const Runtime* troubled_dependency(const NodeView& node, const Runtime& runtime);

}  // namespace watchdog::list
