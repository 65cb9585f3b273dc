#include "checks/pods/recollection.h"

#include <algorithm>

#include "base/text.h"
#include "checks/pods/keys.h"

namespace watchdog::cluster {
namespace {

constexpr std::size_t transitions_kept = 500;

// A time span does not begin again each time that it is seen.
void keep_end(const std::optional<Pause>& earlier, std::optional<Pause>& seen) {
  if (seen && seen->length && earlier && earlier->until && earlier->value == seen->value)
    seen->until = earlier->until;
}

}  // namespace

void Recollection::advance(Context& context) {
  if (!loaded()) load(context);
  if (!not_ready_.empty()) {
    const Time oldest = context.now - context.policy.duration(flap_window_key);
    std::erase_if(not_ready_, [oldest](Time time) { return time < oldest; });
  }
  if (unsaved_ && loaded() && !context.once) save(context);
  context.node.paused_by = pause_reason(context);
}

void Recollection::see_pause(const Context& context, std::optional<Pause> pause) {
  if (pause && pause->length) pause->until = context.wall + *pause->length;
  keep_end(pause_, pause);
  unsaved_ = unsaved_ || pause != pause_;
  pause_ = std::move(pause);
  pause_seen_ = true;
}

void Recollection::see_readiness(const Context& context, const NodeCondition& ready) {
  if (ready_ && ready.since < ready_->since && ready.status == ready_->status) return;
  // Ready anew means that it was NotReady while we could not look.
  if (ready_ && ready_->status == "True" && (ready.status != "True" || ready.since != ready_->since)) {
    if (not_ready_.size() >= transitions_kept) not_ready_.erase(not_ready_.begin());
    not_ready_.push_back(context.now);
    if (ready.status != "True") last_complaint_ = ready.message;
    unsaved_ = true;
  }
  ready_ = ready;
}

void Recollection::see_conditions(bool present) {
  unsaved_ = unsaved_ || present != has_conditions();
  has_conditions_ = present;
}

void Recollection::load(Context& context) {
  if (!loading_.begin(context, 0s)) return;
  context.ask(LoadMemory{}, "", 3s, [this](Context& later, const Result<Memory>& memory) {
    loading_.finish();
    if (!memory) return later.log(later.once ? LogLevel::debug : LogLevel::warning, memory.error().message);
    has_conditions_ = has_conditions_.value_or(memory->has_conditions);
    unsaved_ = unsaved_ || has_conditions() != memory->has_conditions;
    if (pause_seen_) {
      keep_end(memory->pause, pause_);
      unsaved_ = unsaved_ || pause_ != memory->pause;
    } else {
      pause_ = memory->pause;
    }
    for (const WallTime time : memory->not_ready) {
      if (time <= later.wall) not_ready_.push_back(later.now - (later.wall - time));
    }
    std::ranges::sort(not_ready_);
  });
}

void Recollection::save(Context& context) {
  if (!saving_.begin(context, 1min)) return;
  Memory memory{.pause = pause_, .has_conditions = has_conditions()};
  for (const Time time : not_ready_) memory.not_ready.push_back(context.wall - (context.now - time));
  unsaved_ = false;
  context.ask(SaveMemory{memory}, "", 10s, [this](Context&, const Result<Done>& saved) {
    saving_.finish();
    if (saved) saving_.hurry();
    unsaved_ = unsaved_ || !saved;
  });
}

std::string Recollection::pause_reason(const Context& context) const {
  if (!pause_ || (pause_->until && *pause_->until <= context.wall)) return {};
  const std::string annotation = context.policy.text(pause_annotation_key);
  if (annotation.empty() || access_of(context.policy) == Access::off) return {};
  return cat("the node annotation ", annotation, '=', printable(pause_->value));
}

}  // namespace watchdog::cluster
