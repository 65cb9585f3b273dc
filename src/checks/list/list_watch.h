#pragma once

#include <deque>

#include "checks/list/crash_counter.h"
#include "checks/list/list_history.h"
#include "checks/list/requests.h"

namespace watchdog {

// Probes one runtime in rounds, and keeps its Health and its ListHistory. A round reads the daemon's unit,
// unless all was well last time, and then asks for the list. Its result moves the runtime to a Health, and
// only enter() does that:
//
//   answering  a list was answered, even one of an earlier round
//   failing    the list failed or timed out, or systemd has given up on the unit
//   starting   the unit is activating or has a job, or a new process has yet to give its first answer
//   stopped    the unit was stopped on purpose, or is not installed
//   unknown    the probe could not run, or the process changed under it
class ListWatch : public std::enable_shared_from_this<ListWatch> {
 public:
  explicit ListWatch(std::string runtime) : name_(std::move(runtime)) {}

  void advance(Context& context, Runtime& runtime);

  const ListHistory& history() const { return history_; }
  bool settled() const { return cadence_.has_finished() && !info_.running() && crashes_->settled(); }
  // True once, after something has happened that discovery should look into.
  bool take_rediscovery_request() { return std::exchange(wants_rediscovery_, false); }

 private:
  using Round = std::uint64_t;
  enum class RoundPhase { idle, reading_unit, listing };
  // How far the daemon's present process has come.
  enum class Startup { silent, says_initializing, has_answered };

  // Calls back only if the runtime, and so this watch, is still there.
  template <class Request, class OnReply>
  void ask(Context& context, const Request& request, Duration timeout, OnReply on_reply);

  void enter(const Context& context, Runtime& runtime, Health health, std::string detail);

  void on_unit(Context& context, Runtime& runtime, Result<UnitState> unit);
  void on_new_process(Runtime& runtime, bool is_running);
  void on_list(Context& context, Runtime& runtime, Round round, Time began, Result<ListReply> reply);
  void on_answer(Context& context, Runtime& runtime, Duration latency);
  void on_miss(Context& context, Runtime& runtime, const Error& error);

  void list(Context& context, Runtime& runtime, bool guarded);
  void ping(Context& context, const Runtime& runtime);
  void read_docker_info(Context& context, const Runtime& runtime);

  bool unit_is(UnitPhase phase) const { return history_.unit && phase_of(*history_.unit) == phase; }
  bool is_within_start_allowance(const Context& context, const Runtime& runtime) const;
  void track_slowness(const Context& context, bool passed);
  void ignore_pending_lists();

  std::string name_;
  ListHistory history_;
  std::optional<UnitState> last_unit_;  // Unlike the history's, it outlasts a probe that fails.
  std::shared_ptr<CrashCounter> crashes_ = std::make_shared<CrashCounter>();
  Cadence cadence_;
  Cadence info_;
  bool wants_rediscovery_ = false;
  bool pinging_ = false;

  RoundPhase phase_ = RoundPhase::idle;
  Round round_ = 0;
  Round superseded_ = 0;  // Replies to this round and earlier ones are ignored.
  Round open_round_ = 0;  // The one whose call stays open past its timeout, to tell slow from dead.
  Time round_began_;

  // About the daemon's present process.
  Startup startup_ = Startup::silent;
  std::optional<Time> started_at_;
  std::optional<std::uint64_t> digest_;
  std::deque<bool> recent_passes_;
};

}  // namespace watchdog
