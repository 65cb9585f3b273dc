#include "remediation/state_keeper.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"

namespace watchdog {
namespace {

constexpr Duration disk_timeout = 30s;
constexpr int max_failed_reads = 3;
// How long the start waits for a slow disk, with and without a copy in /run that would tell of a pause.
constexpr Duration load_wait_with_copy = 3s;
constexpr Duration load_wait = 20s;
// A repair waits no longer than this for a slow disk.
constexpr Duration save_wait = 1s;
constexpr Duration retry_period = 30s;
// Only the time up to the last save counts toward a budget's window after a reboot.
constexpr Duration clock_save_period = 15min;

void merge(BudgetUses& uses, const BudgetUses& earlier) {
  for (const auto& [name, times] : earlier) {
    std::set<Time> all(times.begin(), times.end());
    all.insert(uses[name].begin(), uses[name].end());
    uses[name].assign(all.begin(), all.end());
  }
}

// Adds what the file holds to a state that was built without sight of it.
void merge(State& state, State earlier) {
  if (!state.paused_until) {
    state.paused_until = earlier.paused_until;
    state.pause_user = earlier.pause_user;
    state.pause_reason = earlier.pause_reason;
  }
  if (state.lost_at != state.damaged_at) state.lost_at = earlier.lost_at;
  if (state.unknown.empty()) state.unknown = earlier.unknown;
  for (const auto& [name, count] : earlier.counters)
    state.counters[name] = std::max(state.counters[name], count);
  merge(state.spent, earlier.spent);
  merge(state.spent_observing, earlier.spent_observing);
  if (state.incidents.empty()) state.incident_count = 0;
  state.incident_count = std::max(state.incident_count, earlier.incident_count);
  for (const Incident& incident : state.incidents) {
    std::erase_if(earlier.incidents, [&](const Incident& old) { return old.id == incident.id; });
    for (Incident& old : earlier.incidents) {
      if (old.ended || old.subject != incident.subject) continue;
      old.ended = incident.opened;
      old.proof = cat("it goes on as incident ", incident.id);
      if (!old.escalated) old.outcome = Outcome::cleared;
    }
  }
  state.incidents.insert(state.incidents.begin(), earlier.incidents.begin(), earlier.incidents.end());
}

// True if an action was under way when the state was saved.
bool record_interrupted_actions(State& state) {
  bool any = false;
  for (Incident& incident : state.incidents) {
    if (!incident.attempt) continue;
    incident.actions.push_back(*std::exchange(incident.attempt, std::nullopt));
    any = true;
  }
  return any;
}

std::string damage_of(const Result<LoadReply>& copy) {
  return copy ? copy->damage : copy.error().message;
}

}  // namespace

State newest_state(const Result<LoadReply>& main, const Result<LoadReply>& spare, Time now, WallTime wall) {
  std::optional<Snapshot> newest = main ? main->snapshot : std::nullopt;
  // A file that an operator has removed or replaced is not overruled by its backup.
  if (spare && !damage_of(main).empty()) newest = spare->backup;
  if (spare && spare->snapshot && (!newest || spare->snapshot->taken > newest->taken))
    newest = spare->snapshot;
  State state = newest ? newest->state : State{};
  // The spare's writer could not read the folder, and so knew nothing of what had happened before.
  if (main && main->snapshot && state.lost_at > main->snapshot->taken) merge(state, main->snapshot->state);

  const std::string damage = main && !main->damage.empty() ? main->damage : damage_of(spare);
  if (!main || !damage.empty()) state.lost_at = now;
  if (!damage.empty()) {
    state.damaged_at = now;
    state.damage = cat("the saved state was damaged (", damage, "); ",
                       newest ? "the pause and the incidents come from its second copy"
                              : "its incidents are lost, and so is the pause, if there was one");
  }
  // The last id is not known, and no earlier one can have been as high as the Unix time.
  if (!newest && state.lost_at)
    state.incident_count = static_cast<std::uint64_t>(wall.time_since_epoch() / 1s);
  return state;
}

void StateKeeper::advance(Context& context) {
  if (!loaded_) load(context);
  if (!loaded_) return;
  const Duration since_save = context.now - save_started_;
  const bool time_matters = !state_.spent.empty() || !state_.spent_observing.empty() ||
                            state_.paused_until > save_started_ || state_.lost_at;
  if (!unread_ && all_settled() && time_matters && since_save >= clock_save_period) changed();

  if (!saving_ && !reading_.running()) {
    if (!unread_ && !on_disk(revision_) && (disk_tried_ < revision_ || since_save >= retry_period)) {
      save(context);
    } else if (unread_ || (state_.paused_until > context.now && on_disk(revision_))) {
      // During a pause the file is read back, so that a reboot finds it whole.
      if (reading_.due(context, calm_tick)) read(context);
    }
  }
  if (unread_) disk_tried_ = revision_;

  if (all_settled()) return unsaved_since_.reset();
  if (!unsaved_since_) unsaved_since_ = context.now;
  if (problem_.empty() && context.now < *unsaved_since_ + save_wait) {
    context.wake_at(*unsaved_since_ + save_wait);
  } else if (!saving_spare_) {
    save_spare(context);
  }
}

void StateKeeper::load(Context& context) {
  if (spare_) {
    if (reading_.due(context, 1s)) read(context);
    if (failed_reads_ < max_failed_reads && context.now < load_deadline_) return;
    adopt(context,
          Error{ErrorKind::timeout, problem_.empty() ? "the state folder does not answer" : problem_});
  } else if (reading_spare_.due(context, 1s)) {
    reading_spare_.start(context, {}, load_wait_with_copy, [this](Context& later, Result<LoadReply>& reply) {
      const Result<LoadReply> spare = std::exchange(reply, LoadReply{});
      if (!spare && ++failed_reads_ < max_failed_reads) return;
      failed_reads_ = 0;
      spare_ = spare;
      load_deadline_ =
          later.now + (spare && (spare->snapshot || spare->backup) ? load_wait_with_copy : load_wait);
    });
  }
}

void StateKeeper::read(Context& context) {
  reading_.start(context, {}, disk_timeout, [this](Context& later, Result<LoadReply>& reply) {
    // The probe need not keep a second copy of the state.
    const Result<LoadReply> main = std::exchange(reply, LoadReply{});
    if (main) return loaded_ ? reconcile(later, *main) : adopt(later, main);
    if (!loaded_) ++failed_reads_;
    if (!loaded_ || unread_) problem_ = main.error().message;
  });
}

void StateKeeper::adopt(Context& context, const Result<LoadReply>& main) {
  const Result<LoadReply> spare = *std::exchange(spare_, std::nullopt);
  state_ = newest_state(main, spare, context.now, context.wall);
  unread_ = !main;
  problem_ = unread_ ? main.error().message : "";
  const bool interrupted = record_interrupted_actions(state_);
  if (interrupted || (spare && spare->snapshot) || state_.lost_at == context.now) changed();
  if (!state_.unknown.empty())
    context.log(LogLevel::notice,
                "The saved state has records that this release cannot read whole. They are kept.");
  save_started_ = context.now;
  loaded_ = true;
}

// For a read that ends while we are at work.
void StateKeeper::reconcile(Context& context, const LoadReply& main) {
  const bool was_unread = std::exchange(unread_, false);
  if (was_unread) {
    State earlier = main.snapshot.value_or(Snapshot{}).state;
    record_interrupted_actions(earlier);
    if (main.damage.empty()) merge(state_, std::move(earlier));
  }
  if (!main.damage.empty()) {
    state_.damaged_at = context.now;
    state_.damage = cat("the saved state was damaged (", main.damage, "); ",
                        was_unread ? "earlier incidents may be lost, and so may a pause"
                                   : "it is written again from memory, and nothing is lost");
  }
  if (was_unread || !main.snapshot) changed();
}

void StateKeeper::save(Context& context) {
  saving_ = true;
  save_started_ = context.now;
  context.ask(SaveState{{state_, context.now}}, "", disk_timeout,
              [this, revision = revision_](Context& later, const Result<Done>& saved) {
                saving_ = false;
                disk_tried_ = revision;
                if (saved) on_disk_ = revision;
                if (saved && !problem_.empty())
                  later.log(LogLevel::notice, "The state is being saved again.");
                problem_ = saved ? "" : saved.error().message;
              });
}

void StateKeeper::save_spare(Context& context) {
  saving_spare_ = true;
  context.ask(SaveSpareState{{state_, context.now}}, "", save_wait,
              [this, revision = revision_](Context& /*later*/, const Result<Done>& saved) {
                saving_spare_ = false;
                spare_tried_ = revision;
                if (saved) in_spare_ = revision;
              });
}

}  // namespace watchdog
