#include "checks/list/crash_counter.h"

#include <algorithm>

#include "checks/list/keys.h"

namespace watchdog {
namespace {

constexpr Duration journal_timeout = 5s;
constexpr std::uint32_t max_counted = 1000;

bool awaits_restart_after_failure(const UnitState& unit) {
  return unit.sub_state.starts_with("auto-restart") && unit.result != "success";
}

}  // namespace

void CrashCounter::observe(Context& context, const std::string& name,
                           const std::optional<UnitState>& previous, const UnitState& unit) {
  const bool given_up = phase_of(unit) == UnitPhase::crashed;
  std::uint32_t unexplained = 0;  // Automatic restarts after exits that we did not see.
  Duration within = context.policy.duration(keys::crash_window);
  if (previous) {
    unexplained = unit.restarts - std::min(unit.restarts, previous->restarts);
    within = std::min(within, context.now - observed_at_);
    const bool seen_to_fail = unexplained > 0 ? awaits_restart_after_failure(*previous)
                                              : given_up && phase_of(*previous) != UnitPhase::crashed;
    if (seen_to_fail) crashes_.push_back(context.now);
    if (seen_to_fail && unexplained > 0) --unexplained;
  } else if (given_up || awaits_restart_after_failure(unit)) {
    // What came before we were started matters only for a daemon that is down now.
    unexplained = unit.restarts;
  }
  observed_at_ = context.now;
  if (unexplained == 0) return;

  // A failure that still waits for its restart is counted when that comes.
  const std::uint32_t pending = previous && awaits_restart_after_failure(unit) ? 1 : 0;
  ++journal_reads_;
  context.ask(UnitFailuresProbe{name, within, std::min(unexplained, max_counted) + pending}, name,
              journal_timeout,
              [self = shared_from_this(), pending](Context& later, const Result<std::uint32_t>& failures) {
                --self->journal_reads_;
                const std::size_t count = std::max(failures.value_or(0), pending) - pending;
                self->crashes_.insert(self->crashes_.end(), count, later.now);
              });
}

std::size_t CrashCounter::count(const Context& context) {
  const Duration window = context.policy.duration(keys::crash_window);
  std::erase_if(crashes_, [&](Time crash) { return context.now > crash + window; });
  return crashes_.size();
}

}  // namespace watchdog
