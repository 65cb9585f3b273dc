#include "daemon/runner.h"

#include "host/deadline.h"

namespace watchdog {
namespace {

// How long a reply waits for the others on a calm node, so that one step takes them all.
constexpr Duration batch_window = 100ms;

}  // namespace

Effects Runner::step() {
  Effects effects = engine_.step(boot_time_now(), wall_time_now());
  wake_ = effects.wake;
  for (auto& entry : std::exchange(effects.jobs, {})) {
    ++unanswered_;
    pool_.submit(std::move(entry.second), [this, id = entry.first](Result<std::string> reply) {
      last_reply_ = boot_time_now();
      --unanswered_;
      engine_.deliver(id, std::move(reply), last_reply_);
    });
  }
  return effects;
}

void Runner::wait(Time limit) {
  // Replies that are already here come first, so that a pause of our own does not read as a late worker.
  const Time before = boot_time_now();
  const bool had_events = loop_.run_until(before);
  const Time next = pool_.supervise(boot_time_now());
  const Time end = std::min({wake_, next, limit});
  if (!had_events && last_reply_ < before) loop_.run_until(end);
  const Time batch_end = std::min(end, last_reply_ + batch_window);
  while (engine_.is_calm() && unanswered_ > 0 && boot_time_now() < batch_end) loop_.run_until(batch_end);
}

}  // namespace watchdog
