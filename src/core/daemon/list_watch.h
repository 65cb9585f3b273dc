#pragma once

#include <deque>

#include "core/daemon/list_history.h"
#include "core/daemon/requests.h"

namespace watchdog {

// Probes one runtime, and keeps its Health and its ListHistory.
class ListWatch : public std::enable_shared_from_this<ListWatch> {
 public:
  explicit ListWatch(std::string runtime) : name_(std::move(runtime)) {}

  void advance(Context& context, Runtime& runtime);

  const ListHistory& history() const { return history_; }
  bool settled() const { return cadence_.has_finished() && !info_.running() && journal_reads_ == 0; }
  // True once, after something has happened that discovery should look into.
  bool take_news() { return std::exchange(news_, false); }

 private:
  using Round = std::uint64_t;

  // Calls back only if the runtime, and so this watch, is still there.
  template <class Request, class OnReply>
  void ask(Context& context, const Request& request, Duration timeout, OnReply on_reply);

  void on_unit(Context& context, Runtime& runtime, Result<UnitState> unit);
  void count_crashes(Context& context, const std::string& unit_name, const UnitState& unit);
  void forget_process(Runtime& runtime, bool has_successor);
  void list(Context& context, Runtime& runtime, bool guarded);
  void on_list(Context& context, Runtime& runtime, Round round, Time began, Result<ListReply> reply);
  void answered(Context& context, Runtime& runtime, Duration latency);
  void missed(Context& context, Runtime& runtime, const Error& error);
  void suspend(Context& context, Runtime& runtime, Health health, std::string detail);
  void ping(Context& context, const Runtime& runtime);
  void read_docker_info(Context& context, const Runtime& runtime);
  bool is_excused(const Context& context, const Runtime& runtime) const;
  void remember(const Context& context, bool passed);
  void end_round();

  std::string name_;
  ListHistory history_;
  std::optional<UnitState> last_unit_;  // Unlike the history's, it outlasts a probe that fails.
  Time unit_read_at_;
  int journal_reads_ = 0;
  Cadence cadence_;
  Cadence info_;
  bool news_ = false;

  Round round_ = 0;
  Round superseded_ = 0;  // Replies to this round and earlier ones no longer say anything.
  Round open_round_ = 0;  // The one whose call stays open past its timeout.
  Time round_began_;
  bool awaiting_list_ = false;
  bool pinging_ = false;
  bool steady_ = false;  // The last list was answered, so the unit need not be read again.

  // About the daemon's present process.
  std::optional<Time> born_;
  bool has_answered_ = false;
  bool initializing_ = false;
  std::optional<std::uint64_t> digest_;
  std::deque<bool> recent_;
};

}  // namespace watchdog
