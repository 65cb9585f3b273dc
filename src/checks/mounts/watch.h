#pragma once

#include <optional>
#include <string>

#include "checks/mounts/streaks.h"
#include "engine/check.h"

namespace watchdog::mounts {

// The value of a WaitSec= key. The `check` command cannot wait, and reports what it sees at once.
Duration wait_time(const Context& context, const Key& key);

// The state of one of the check's three questions: when it is asked, and what has come of it.
struct Watch {
  // Whether to probe now. That is sooner than the period while there is something to confirm or to prove.
  bool begin(Context& context, bool urgent = false);
  // `undecided`: one of the findings is a warning only until its WaitSec= has run out.
  void saw(std::vector<Finding> findings, const Context& context, bool undecided = false);
  void failed(const Error& why);

  Cadence cadence;
  Streaks streaks;
  std::optional<Error> error;  // Of the latest probe.
  // False until the first suspicions are settled either way, lest a restart of ours end an open incident.
  bool informed = false;
};

}  // namespace watchdog::mounts
