#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checks/list/unit.h"
#include "engine/check.h"

namespace watchdog {

// Counts the exits of a service that nobody asked for. NRestarts= also counts those that systemd takes for
// clean (status 0, SIGHUP, SIGINT and SIGTERM), so a restart is a crash only if a failure is known to have
// come before it: from the unit's state, or else from the journal.
class CrashCounter : public std::enable_shared_from_this<CrashCounter> {
 public:
  // `previous` is the state that the last call was given.
  void observe(Context& context, const std::string& name, const std::optional<UnitState>& previous,
               const UnitState& unit);
  // Forgets the crashes that are older than WindowSec=, and counts the rest.
  std::size_t count(const Context& context);
  void clear() { crashes_.clear(); }
  bool settled() const { return journal_reads_ == 0; }

 private:
  std::vector<Time> crashes_;
  Time observed_at_;
  int journal_reads_ = 0;
};

}  // namespace watchdog
