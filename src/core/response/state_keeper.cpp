#include "core/response/state_keeper.h"

#include "base/text.h"

namespace watchdog {
namespace {

constexpr Duration load_timeout = 3s;
constexpr Duration save_timeout = 30s;
// A repair waits no longer than this for a slow disk.
constexpr Duration disk_patience = 1s;
constexpr Duration retry_period = 30s;
// Only the time up to the last save counts toward a budget's window after a reboot.
constexpr Duration clock_save_period = 15min;

void merge(State& state, const State& earlier) {
  state.paused_until = std::max(state.paused_until, earlier.paused_until);
  for (const auto& [name, times] : earlier.spent) {
    std::set<Time> all(times.begin(), times.end());
    all.insert(state.spent[name].begin(), state.spent[name].end());
    state.spent[name].assign(all.begin(), all.end());
  }
}

std::string damage_of(const Result<LoadReply>& copy) {
  return copy ? copy->damage : copy.error().message;
}

}  // namespace

State newest_state(const Result<LoadReply>& main, const Result<LoadReply>& spare, Time now) {
  std::optional<Snapshot> newest = main ? main->snapshot : std::nullopt;
  if (spare && spare->snapshot && (!newest || spare->snapshot->taken > newest->taken))
    newest = spare->snapshot;
  State state = newest ? std::move(newest->state) : State{};
  // The spare's writer could not read the folder, and so knew nothing of what had been spent before.
  if (main && main->snapshot && state.lost_at > main->snapshot->taken) merge(state, main->snapshot->state);
  if (!damage_of(main).empty() || !damage_of(spare).empty()) state.lost_at = now;
  return state;
}

void StateKeeper::advance(Context& context) {
  if (!loaded_) return load(context);
  const Duration since_save = context.now - save_started_;
  const bool time_matters = !state_.spent.empty() || state_.paused_until || state_.lost_at;
  if (!saving_ && time_matters && since_save >= clock_save_period) changed();
  if (on_disk(revision_)) return;

  if (!saving_ && (disk_tried_ < revision_ || since_save >= retry_period)) save(context);
  if (saving_spare_ || spare_tried_ >= revision_) return;
  if (!problem_.empty() || context.now >= save_started_ + disk_patience) {
    save_spare(context);
  } else {
    context.wake_at(save_started_ + disk_patience);
  }
}

void StateKeeper::load(Context& context) {
  if (!loading_.begin(context, 1s)) return;
  ++load_attempts_;
  context.ask(LoadSpareState{}, "", load_timeout, [this](Context& next, const Result<LoadReply>& spare) {
    next.ask(LoadState{}, "", load_timeout, [this, spare](Context& last, const Result<LoadReply>& main) {
      loading_.finish();
      if ((main && spare) || load_attempts_ == 3) adopt(last, main, spare);
    });
  });
}

void StateKeeper::adopt(Context& context, const Result<LoadReply>& main, const Result<LoadReply>& spare) {
  state_ = newest_state(main, spare, context.now);
  unread_ = !main;
  if (unread_) problem_ = main.error().message;
  if (spare && spare->snapshot) changed();
  for (const std::string& damage : {damage_of(main), damage_of(spare)}) {
    if (damage.empty()) continue;
    context.log(LogLevel::warning, cat("Cannot read the saved state (", damage,
                                       "). Budgets for reboots and disruptive repairs count as spent."));
    changed();
  }
  for (Incident& incident : state_.incidents) {
    if (!incident.attempt) continue;
    incident.actions.push_back(*std::exchange(incident.attempt, std::nullopt));
    changed();
  }
  save_started_ = context.now;
  loaded_ = true;
}

void StateKeeper::save(Context& context) {
  saving_ = true;
  save_started_ = context.now;
  if (!unread_) return write(context);
  // The disk was only slow, perhaps, and the file holds a pause or budgets that still count.
  context.ask(LoadState{}, "", save_timeout, [this](Context& later, const Result<LoadReply>& late) {
    if (late && late->snapshot) merge(state_, late->snapshot->state);
    write(later);
  });
}

void StateKeeper::write(Context& context) {
  context.ask(SaveState{{state_, context.now}, unread_}, "", save_timeout,
              [this, revision = revision_](Context& later, const Result<Done>& saved) {
                saving_ = false;
                disk_tried_ = revision;
                if (saved) {
                  on_disk_ = revision;
                  unread_ = false;
                  if (!problem_.empty()) later.log(LogLevel::notice, "The state is being saved again.");
                } else if (problem_.empty()) {
                  later.log(LogLevel::warning, cat("Cannot save the state (", saved.error().message,
                                                   "). Repairs go on, except reboot."));
                }
                problem_ = saved ? "" : saved.error().message;
              });
}

void StateKeeper::save_spare(Context& context) {
  saving_spare_ = true;
  context.ask(SaveSpareState{{state_, context.now}}, "", disk_patience,
              [this, revision = revision_](Context& /*later*/, const Result<Done>& saved) {
                saving_spare_ = false;
                spare_tried_ = revision;
                if (saved) in_spare_ = revision;
              });
}

}  // namespace watchdog
