#include "supervisor/runner.h"

#include "host/deadline.h"

namespace watchdog {

Effects Runner::step() {
  Effects effects = engine_.step(boot_time_now(), wall_time_now());
  wake_ = effects.wake;
  for (auto& entry : std::exchange(effects.jobs, {})) {
    pool_.submit(std::move(entry.second), [this, id = entry.first](Result<std::string> reply) {
      last_reply_ = boot_time_now();
      engine_.deliver(id, std::move(reply));
    });
  }
  return effects;
}

void Runner::wait(Time limit) {
  // Replies that are already here come first, so that a pause of our own does not read as a late worker.
  const Time before = boot_time_now();
  loop_.run_until(before);
  const Time next = pool_.tend(boot_time_now());
  if (last_reply_ < before) loop_.run_until(std::min({wake_, next, limit}));
}

}  // namespace watchdog
