#pragma once

#include <deque>
#include <map>

#include "checks/resources/requests.h"
#include "engine/probe.h"

namespace watchdog::resources {

// Whether the check of this runtime, or of the kubelet, is missing its answers.
bool is_failing(const Context& context, std::string_view daemon);

struct Starvation {
  Bottleneck bottleneck = Bottleneck::cpu;
  int percent = 0;    // Of the daemon's time.
  std::string limit;  // What binds, in words.
  // A quota or a memory limit stops the whole cgroup, so one probe is proof. Busy neighbours delay any
  // process now and then.
  bool at_limit = false;
  Waits waits;
};

// Samples the threads of one daemon while it fails a check or shows strain, to tell starved from wedged.
class StarvationWatch {
 public:
  explicit StarvationWatch(const Daemon& daemon)
      : daemon_(daemon), waits_(daemon.name), consumers_(daemon.name) {}

  void advance(Context& context, bool strained);
  void report(Report& report) const;
  bool settled(const Context& context) const;

  ProcessId process() const { return daemon_.process; }
  bool explains_failure() const { return explains_ && failing_since_; }
  // Its entry in NodeView::shortages, if it has one.
  std::optional<std::string> shortage(const Context& context) const;

 private:
  // Lasts from the first probe that finds the daemon starved until it has cleared.
  struct Episode {
    Time first_seen;
    Time last_seen;
    Starvation latest;
    std::deque<bool> recent;           // Whether each of the last few probes found it starved.
    bool reported = false;             // It has lasted, or the daemon has failed meanwhile.
    std::optional<Time> confirmed_at;  // When it was last severe enough to make a call time out.
    std::string consumers;
  };

  void record(const Context& context, const Result<Waits>& waits);
  void find_consumers(Context& context, Bottleneck bottleneck);

  Daemon daemon_;
  Probe<WaitsRequest> waits_;
  Probe<ConsumersRequest> consumers_;
  std::optional<Time> failing_since_;
  std::optional<Episode> episode_;
  // Both as of the last step.
  bool failed_ = false;
  bool explains_ = false;  // The episode is confirmed, and nothing else accounts for a failure.
};

}  // namespace watchdog::resources
