#pragma once

#include <map>
#include <optional>
#include <string>

#include "checks/list/unit.h"
#include "engine/check.h"

namespace watchdog {

// Reads the units of the runtimes and the kubelet now and then, also while all is well, and reports each
// daemon that could not be restarted if it froze.
class RestartGaps {
 public:
  void advance(Context& context);
  void report(const Context& context, Report& report) const;
  bool settled() const;

 private:
  struct Unit {
    Cadence cadence;
    ProcessId daemon;  // The process that it was last read for.
    std::optional<Result<UnitState>> state;
  };

  void read(Context& context, const std::string& name, const std::string& unit_name, ProcessId daemon);

  std::map<std::string, Unit> units_;  // By the daemon's name.
};

}  // namespace watchdog
